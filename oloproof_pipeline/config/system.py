"""The `system` block of oloproof.yaml."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from oloproof_pipeline.config.block import Block
from oloproof_pipeline.media.record import Role


def _callable(text: str) -> str:
    module, _, function = text.partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in f"{module}.{function}".split(".")):
        raise ValueError(f"{text!r} should be module:function, such as app:describe")
    return text


def _web_address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be an address that begins with http:// or https://")
    return text


CallableName = Annotated[str, AfterValidator(_callable)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]


class HttpSystem(Block):
    url: Annotated[str, AfterValidator(_web_address)]
    method: Literal["POST", "PUT", "PATCH", "GET"] = "POST"
    headers: dict[str, str] = Field(default_factory=dict)
    output_path: str | None = None
    artifacts: dict[Literal["media/v1"], str] = Field(default_factory=dict)
    media_base64: str | None = None
    timeout_s: Seconds | None = None

    @field_validator("method", mode="before")
    @classmethod
    def _any_case(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method


class System(Block):
    """Where `name`, `version`, `config` or `timeout_s` is left out, the @system decorator's value holds."""

    name: str | None = None
    version: str | None = None
    records: tuple[Literal["media/v1"], ...] = ()
    config: dict[str, JsonValue] | None = None
    code_paths: tuple[str, ...] = ()
    timeout_s: Seconds | None = None
    callable: CallableName | None = None
    http: HttpSystem | None = None
    files: dict[Role, str | tuple[str, ...]] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(bool(way) for way in (self.callable, self.http, self.files)) != 1:
            raise ValueError("give exactly one of callable, http and files")
        return self
