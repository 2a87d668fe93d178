"""The `pricing` and `budget` blocks of oloproof.yaml."""

from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field

from oloproof_pipeline.config.block import Block


class Price(Block):
    """US dollars for a million tokens."""

    input_per_million: float = Field(ge=0, validation_alias=AliasChoices("input_per_million", "input_per_mtok"))
    output_per_million: float = Field(ge=0, validation_alias=AliasChoices("output_per_million", "output_per_mtok"))

    def cost(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input_per_million + output_tokens * self.output_per_million) / 1e6


class Budget(Block):
    """The most that one command may spend."""

    model_calls: int | None = Field(default=None, ge=0)
    tokens: int | None = Field(default=None, ge=0)
    usd: float | None = Field(default=None, ge=0)


def _by_model(prices: Any) -> Any:
    if not isinstance(prices, list):
        return prices
    by_model = {}
    for price in prices:
        if not isinstance(price, dict) or "model" not in price:
            raise ValueError("each entry should be such as {model: NAME, input_per_mtok: 1, output_per_mtok: 4}")
        model = str(price["model"])
        if model in by_model:
            raise ValueError(f"{model} has two prices; keep one")
        by_model[model] = {key: value for key, value in price.items() if key != "model"}
    return by_model


Pricing = Annotated[dict[str, Price], BeforeValidator(_by_model)]
