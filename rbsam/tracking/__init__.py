"""Where a job sends its results besides the run folder: what `logger=` names."""
