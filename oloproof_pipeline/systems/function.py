"""A system that is a Python function."""

from pathlib import Path
from typing import Any

from oloproof_pipeline.config.system import System
from oloproof_pipeline.records import Case
from oloproof_pipeline.systems.base import Execution, Runner
from oloproof_pipeline.usercode.host import Host
from oloproof_pipeline.usercode.source import module_digests

DEFAULT_TIMEOUT_S = 120
_CODES = {
    "error": "system_error",
    "timeout": "system_timeout",
    "exited": "system_exited",
    "not_json": "output_not_json",
}


class FunctionRunner(Runner):
    def __init__(self, root: Path, block: System) -> None:
        super().__init__(root, block)
        self._target = str(block.callable)
        self._host = Host(root, self._target)

    def start(self) -> None:
        self._host.start()

    def declared(self) -> dict[str, Any]:
        decorator = self._host.hello()["declared"]
        values = {name: getattr(self.block, name) or decorator.get(name) for name in ("name", "version", "config")}
        return values | {"name": values["name"] or self._target}

    def modules(self) -> dict[str, str]:
        loaded: dict[str, str] = self._host.hello()["loaded"]
        return module_digests(self.root, self._target.partition(":")[0], loaded) | loaded

    def call(self, case: Case, run_id: str) -> Execution:
        timeout_s = self.block.timeout_s or self._host.hello()["declared"].get("timeout_s") or DEFAULT_TIMEOUT_S
        reply = self._host.call({"run_id": run_id, "case_id": case.id, "input": case.input}, timeout_s)
        return Execution(
            output=reply.get("result"),
            media=reply.get("media", []),
            usage=reply.get("usage", {}),
            dependencies=reply.get("loaded", {}),
            latency_s=reply.get("latency_s"),
            code=_CODES.get(reply.get("code", ""), reply.get("code")),
            error=reply.get("error"),
            transient=reply.get("transient", False),
        )

    def close(self) -> None:
        self._host.close()
