# Nothing leaves the run folder.
_target_: rbsam.tracking.tracker.Tracker
