"""A project's dataset, whatever its form."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from oloproof_pipeline.config.dataset import DatasetEntry
from oloproof_pipeline.datasets.reader import read_cases
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.media import uris
from oloproof_pipeline.records import Case


class Dataset:
    def __init__(self, root: Path, entry: DatasetEntry) -> None:
        self._root, self._entry = root, entry
        self.uri = uris.portable(root, entry)

    @property
    def folder(self) -> str:
        """Where a path in a case is looked for, besides the project's own folder."""
        return os.path.dirname(self._entry)

    def check(self) -> None:
        if not self._path.is_file():
            raise ConfigError(f"there is no file {self._entry} in {self._root}.")

    def digest(self, digest_of_file: Callable[[str], str | None]) -> str | None:
        """Changes whenever the cases could. None if the dataset cannot be read."""
        return digest_of_file(self.uri)

    def cases(self, warn: Callable[[str], None]) -> Iterator[Case]:
        """`warn` takes a sentence for the user about how the dataset was read."""
        return read_cases(self._path)

    @property
    def _path(self) -> Path:
        return Path(uris.local_path(self._root, self.uri))
