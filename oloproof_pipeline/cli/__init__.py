"""The oloproof command."""

import gc
import signal
import sys


def main() -> None:
    # A job that is cancelled, or started in the background with SIGINT ignored, stops as Ctrl-C stops it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # Imports make a million objects that live to the end. Scanning them, then and at exit, took a quarter of a run.
    gc.set_threshold(100_000)
    from oloproof_pipeline.cli.app import invoke

    exit_code = invoke(sys.argv[1:])
    gc.freeze()
    sys.exit(exit_code)
