"""The keys of oloproof.yaml that say what is reported."""

import re
from typing import Annotated

from pydantic import AfterValidator

from oloproof_pipeline.config.block import Block


def _slice(text: str) -> str:
    if not re.fullmatch(r"metadata\.[^=]+", text):
        raise ValueError(f"{text!r} should be metadata.<key>")
    return text


class MetricSettings(Block):
    slices: tuple[Annotated[str, AfterValidator(_slice)], ...] = ()
