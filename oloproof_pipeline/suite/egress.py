"""The `egress` block of oloproof.yaml: what `oloproof push` keeps at home."""

from typing import Literal

from oloproof_pipeline.suite.block import Block


class Egress(Block):
    withhold: tuple[Literal["artifacts", "content"], ...] = ()
