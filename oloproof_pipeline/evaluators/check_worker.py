"""A process that runs processor-bound checks. It reads pickled requests, and ends when its input does."""

import gc
import os
import pickle
import sys
from dataclasses import replace

from oloproof_pipeline.errors import OloproofError
from oloproof_pipeline.evaluators.base import Evaluator, Subject, Verdict
from oloproof_pipeline.evaluators.guard import verdict_of
from oloproof_pipeline.media.files import MediaFile
from oloproof_pipeline.media.record import MediaItem


def main() -> None:
    gc.set_threshold(100_000)
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    # A codec that prints must not write into the replies.
    os.dup2(2, 1)
    try:
        evaluators: dict[str, Evaluator] = pickle.load(requests)
        case_id, files = None, dict[MediaItem, MediaFile]()
        while True:
            criterion, subject = pickle.load(requests)
            if subject.id != case_id:
                case_id, files = subject.id, {}
            pickle.dump(_reply(evaluators[criterion], _sharing(subject, files)), replies)
            replies.flush()
    except (EOFError, BrokenPipeError):
        os._exit(0)


def _sharing(subject: Subject, files: dict[MediaItem, MediaFile]) -> Subject:
    """The subject with the files that the case's earlier checks have decoded."""
    shared = tuple(files.setdefault(file.item, file) for file in subject.files)
    reference = subject.reference and files.setdefault(subject.reference.item, subject.reference)
    return replace(subject, files=shared, reference=reference)


def _reply(evaluator: Evaluator, subject: Subject) -> Verdict | OloproofError:
    try:
        return verdict_of(evaluator.evaluate, subject)
    except OloproofError as error:
        return error


if __name__ == "__main__":
    main()
