"""The `egress` block of oloproof.yaml: what `oloproof push` keeps at home."""

from typing import Literal

from oloproof_pipeline.config.block import Block

Category = Literal["artifacts", "content"]


class Egress(Block):
    """`artifacts` is where each file is kept; `content` is what went into a case, came out, and was said of it."""

    withhold: tuple[Category, ...] = ()
