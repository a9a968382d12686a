"""The app's worker processes."""

import signal
from multiprocessing.connection import Connection

from rbsam.app.processes import start_process


class CtrlC:
    """An argument that interrupts a new process while it is still loading its work."""

    def __reduce__(self):
        return signal.raise_signal, (signal.SIGINT,)


def test_ctrl_c_does_not_reach_a_worker_that_is_still_starting():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may mute it
    process, pipe = start_process(Connection.send, CtrlC())
    process.join()
    assert process.exitcode == 0 and pipe.recv() is None
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, ())
