"""The oloproof command."""

import _thread
import atexit
import gc
import os
import signal
import sys
import threading
from contextlib import suppress


def main() -> None:
    # A job that is cancelled, or started in the background with SIGINT ignored, stops as Ctrl-C stops it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    sys.unraisablehook = _repeat_lost_interrupt
    # Imports make many objects that live to the end, which the default would scan again and again.
    gc.set_threshold(100_000)
    exit_codes: list[int] = []
    # Registered first, so that it runs after every library's own exit handler.
    atexit.register(_exit_at_once, exit_codes)
    from oloproof_pipeline.cli.app import invoke

    exit_codes.append(invoke(sys.argv[1:]))
    sys.exit(exit_codes[0])


def _repeat_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that falls in a finaliser, such as an import's. The paid calls would then go on."""
    if not isinstance(lost.exc_value, KeyboardInterrupt):
        sys.__unraisablehook__(lost)
        return
    again = threading.Timer(0.01, _thread.interrupt_main)
    again.daemon = True
    again.start()


def _exit_at_once(exit_codes: list[int]) -> None:
    """Skips the teardown of some thousand modules.

    Python would also replace the exit code with SIGINT, if Ctrl-C had come while an import defined a dataclass.
    """
    if exit_codes:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(exit_codes[0])
