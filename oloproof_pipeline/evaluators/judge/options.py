"""The options that name a served model, and where its key comes from."""

import os
import re
from typing import Any, Final, Literal
from urllib.parse import urlsplit, urlunsplit

from pydantic import Field, field_validator

from oloproof_pipeline.config.block import Block
from oloproof_pipeline.errors import ConfigError

Provider = Literal["openai", "openai_compatible", "anthropic"]

# How a model is reached, which cannot change what it says.
UNVERSIONED: Final[dict[str, Any]] = {"api_key_env": True, "timeout_s": True, "requests_per_minute": True}

_OPENAI = ("https://api.openai.com/v1", "OPENAI_API_KEY")
_ANTHROPIC = ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY")


class ServedModel(Block):
    """A model behind an HTTP API."""

    provider: Provider
    model: str = Field(min_length=1)
    base_url: str | None = None
    api_key_env: str | None = None
    timeout_s: float = Field(default=60, gt=0, le=86_400)
    requests_per_minute: float | None = Field(default=None, ge=0.01)

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in parts.netloc:
            raise ValueError("base_url must be an address such as http://127.0.0.1:8000/v1")
        if "@" in parts.netloc:
            raise ValueError("base_url must hold no user or password; name the key's variable in api_key_env")
        # Vendors' pages print the whole address of a route, and people paste it.
        path = re.sub(r"(/chat/completions|/messages|/audio/transcriptions)?/*$", "", parts.path, count=1)
        return urlunsplit(parts._replace(path=path, fragment=""))

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError("api_key_env is the name of an environment variable, such as OPENAI_API_KEY, not a key")
        return name

    @property
    def address(self) -> str:
        return self.base_url or self._vendor[0]

    @property
    def key_variable(self) -> str | None:
        """A vendor's default key goes to that vendor's address alone."""
        address, variable = self._vendor
        return self.api_key_env or (variable if self.address == address else None)

    @property
    def _vendor(self) -> tuple[str, str]:
        return _ANTHROPIC if self.provider == "anthropic" else _OPENAI

    def read_key(self) -> str | None:
        """The key to send, if this address needs one."""
        variable = self.key_variable
        if variable is None:
            return None
        key = os.environ.get(variable, "").strip()
        if not key:
            raise ConfigError(f"{self.model} needs a key, but the environment variable {variable} is not set")
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"the environment variable {variable} holds characters that no key has; copy it again")
        return key


class Transcriber(ServedModel):
    """A speech-to-text model behind OpenAI's `/audio/transcriptions`."""

    provider: Literal["openai", "openai_compatible"] = "openai"
    language: str | None = Field(default=None, min_length=2)

    @property
    def identity(self) -> list[str | None]:
        """All that a transcript depends on, beside the sound."""
        return [self.address, self.model, self.language]
