"""The blocks of oloproof.yaml that a running deployment reads."""

from typing import Any

from pydantic import Field, model_validator

from oloproof_pipeline.suite.block import Block


class Watch(Block):
    """The media sensor. `watch: false` turns it off."""

    enabled: bool = True
    interval_s: int = Field(default=30, ge=1)
    max_judge_calls: int = Field(default=200, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool) else value


class Schedule(Block):
    """A regression eval. With no `baseline` it compares with the last allowed run."""

    cron: str
    timezone: str = "UTC"
    baseline: str | None = None
    policy: str | None = None
    fresh: bool = True
    webhook: str | None = None


class Cluster(Block):
    """Execution and judging on Celery workers."""

    broker: str
    shards: int = Field(default=2, ge=1, le=256)
