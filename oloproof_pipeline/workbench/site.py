"""What the pages are served from: a project on this machine, or a team's workspace."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from starlette.requests import Request

from oloproof_pipeline.config.policy import Policy
from oloproof_pipeline.project.project import Options, Project
from oloproof_pipeline.store.browsing import BrowsedStore
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.views.cases import CaseFile, CaseView
from oloproof_pipeline.workbench import files


@dataclass(frozen=True)
class Person:
    name: str
    role: str

    @property
    def may_label(self) -> bool:
        return self.role != "viewer"


class Site(ABC):
    store: Store
    # Whether the files and the project's configuration are within this server's reach.
    local: bool

    @abstractmethod
    def policy(self) -> Policy:
        """The confidence level, and the bars that a judge is held to."""

    def person(self, request: Request) -> Person | None:
        """Who is signed in; None where nobody needs to be. Raises HTTPException to turn a visitor away."""
        return None

    def page_lock(self) -> AbstractContextManager[Any]:
        """Held while a page is made, so that it shows one state of a run."""
        return nullcontext()

    def page_data(self) -> dict[str, str]:
        """What a page's script needs, as data attributes."""
        return {}

    def case_data(self, person: Person | None, view: CaseView, *, blind: bool = False) -> dict[str, str]:
        """The same, for one case."""
        return {}

    def look(self, file: CaseFile) -> files.Look | files.NotShown | None:
        """None where only the browser can tell."""
        return None


class ProjectSite(Site):
    local = True

    def __init__(self, config: Path) -> None:
        project = Project(config)
        self.config, self.root, self.store = project.config_path, project.root, BrowsedStore(project.store.home)

    def project(self, policy: str | None = None) -> Project:
        """A new one each time, so that edits to the project's files count without a restart."""
        return Project(self.config, Options(policy))

    def policy(self) -> Policy:
        return self.project().policy.policy

    def look(self, file: CaseFile) -> files.Look | files.NotShown:
        try:
            return files.look_at(files.verified(self.root, file))
        except files.NotShown as why:
            return why
