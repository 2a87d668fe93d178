"""The oloproof command."""

import signal
import sys


def main() -> None:
    # A job that is cancelled, or started in the background with SIGINT ignored, stops as Ctrl-C stops it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    from oloproof_pipeline.cli.app import invoke

    sys.exit(invoke(sys.argv[1:]))
