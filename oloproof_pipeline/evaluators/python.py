"""python: a function of the project's own gives the verdict."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from oloproof_pipeline.config.system import CallableName, Seconds
from oloproof_pipeline.errors import NoAnswer
from oloproof_pipeline.evaluators.base import CaseField, Evaluator, Subject, Verdict
from oloproof_pipeline.media import uris
from oloproof_pipeline.media.record import MediaItem
from oloproof_pipeline.usercode.decorators import MEDIA, READABLE
from oloproof_pipeline.usercode.host import Host
from oloproof_pipeline.usercode.source import module_digests, path_independent
from oloproof_pipeline.values import as_text, digest_of, shortened, to_json


class Python(Evaluator):
    callable: CallableName
    deterministic: bool = False
    timeout_s: Seconds = 120

    unversioned: ClassVar[dict[str, Any]] = {"timeout_s": True}

    def named_content(self) -> dict[str, str]:
        return {"modules": digest_of(path_independent(self._modules))}

    @property
    def needs_validation(self) -> bool:
        return not self.deterministic

    @property
    def cacheable(self) -> bool:
        return bool(self._host.hello()["declared"].get("cacheable"))

    @property
    def loaded_identity(self) -> Any:
        return [self._host.hello()["declared"], path_independent(self._host.hello()["loaded"])]

    @cached_property
    def served_as(self) -> str | None:
        """A version is read from the source alone. Modules that only running it finds stand where a model would."""
        loaded = {uri: digest for uri, digest in self._host.hello()["loaded"].items() if uri not in self._modules}
        return f"modules {digest_of(path_independent(loaded))[:19]}" if loaded and self.needs_validation else None

    @property
    def fields_read(self) -> tuple[CaseField, ...]:
        declarable: tuple[CaseField, ...] = ("expected", "output")
        return ("id", "input", "metadata", *(field for field in declarable if field in self._reads))

    def sees(self, item: MediaItem) -> bool:
        return MEDIA in self._reads

    def preflight(self) -> None:
        self._host.hello()

    def evaluate(self, subject: Subject) -> Verdict:
        case: dict[str, Any] = {field: getattr(subject, field) for field in self.fields_read}
        if MEDIA in self._reads:
            case[MEDIA] = [self._payload(file.item) for file in subject.files]
        reply = self._host.call({"case": case}, self.timeout_s)
        if "error" in reply:
            own = reply["code"] in ("error", "timeout", "exited", "not_json")
            raise NoAnswer(f"evaluator_{reply['code']}" if own else reply["code"], reply["error"])
        match reply["result"]:
            case bool(passed):
                reason = f"{self.callable} returned {passed}"
            case [bool(passed), str(words)]:
                reason = shortened(as_text(words), 4000)
            case other:
                wanted = "a bool, or a bool and a reason"
                raise NoAnswer("evaluator_error", f"{self.callable} returned {shortened(to_json(other))}, not {wanted}")
        return Verdict("pass" if passed else "fail", reason, served_model=self.served_as, dependencies=reply["loaded"])

    def close(self) -> None:
        self._host.close()

    def _payload(self, item: MediaItem) -> dict[str, Any]:
        uri = item.uri if uris.is_remote(item.uri) else Path(uris.local_path(self._root, item.uri)).as_uri()
        return item.model_dump() | {"uri": uri}

    @property
    def _reads(self) -> list[str]:
        return list(self._host.hello()["declared"].get("reads", READABLE))

    @cached_property
    def _modules(self) -> dict[str, str]:
        return module_digests(self._root, self.callable.partition(":")[0])

    @cached_property
    def _host(self) -> Host:
        return Host(self._root, self.callable)
