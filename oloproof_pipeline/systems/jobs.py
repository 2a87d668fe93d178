"""A service's answers to submitted jobs, stored so that a timeout or a kill submits nothing again."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from oloproof_pipeline.errors import RunStopped
from oloproof_pipeline.values import ABSENT, to_json


class SubmittedJobs:
    """One small file for each job, under the digest of its request."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def reply(self, key: str) -> Any:
        """The reply to the submission, or ABSENT."""
        try:
            return json.loads(self._file(key).read_bytes())
        except (FileNotFoundError, ValueError):
            return ABSENT

    def add(self, key: str, reply: Any) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".part", delete=False) as part:
                part.write(to_json(reply).encode())
                part.flush()
                os.fsync(part.fileno())
            os.replace(part.name, self._file(key))
        except OSError as error:
            raise RunStopped(f"A submitted job cannot be noted in {self._folder}: {error.strerror}.") from error

    def remove(self, key: str) -> None:
        self._file(key).unlink(missing_ok=True)

    def _file(self, key: str) -> Path:
        return self._folder / f"{key.removeprefix('sha256:')[:32]}.json"
