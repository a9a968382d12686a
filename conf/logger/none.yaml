# Nothing leaves the run folder.
name: none
