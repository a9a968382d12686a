# No Lightning callbacks besides rbsam's own. Add one as callbacks.NAME._target_=CLASS.
{}
