"""oloproof.yaml."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from oloproof_pipeline.config.block import Block
from oloproof_pipeline.config.deployment import Cluster, Schedule, Watch
from oloproof_pipeline.config.egress import Egress
from oloproof_pipeline.media.record import Role

CONFIG_FILE = "oloproof.yaml"
POLICY_FILE = "release.yaml"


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


def _slice(text: str) -> str:
    if not re.fullmatch(r"metadata\.[^=]+", text):
        raise ValueError(f"{text!r} should be metadata.<key>")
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


class Concurrency(Block):
    system: int = Field(default=8, ge=1, le=1024)
    judge: int = Field(default=4, ge=1, le=1024)


class Price(Block):
    """US dollars for a million tokens."""

    input_per_million: float = Field(ge=0)
    output_per_million: float = Field(ge=0)


class Suite(Block):
    """The entries of `evaluators` stay plain here; each type's own model reads them."""

    version: int = Field(default=1, ge=1, le=1)
    project: str = Field(min_length=1, max_length=200)
    dataset: str
    system: System
    evaluators: tuple[dict[str, Any], ...] = Field(min_length=1)
    concurrency: Concurrency = Field(default_factory=Concurrency)
    slices: tuple[Annotated[str, AfterValidator(_slice)], ...] = ()
    pricing: dict[str, Price] = Field(default_factory=dict)
    egress: Egress = Field(default_factory=Egress)
    schedule: Schedule | None = None
    watch: Watch = Field(default_factory=Watch)
    cluster: Cluster | None = None
    export_key: Any = None
