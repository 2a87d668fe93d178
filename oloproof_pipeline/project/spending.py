"""What a command's calls cost, and the budget that stops them."""

import threading

from oloproof_pipeline.config.pricing import Budget, Price
from oloproof_pipeline.errors import RunStopped
from oloproof_pipeline.records import Usage


class Spending:
    """Call `before_call` and `after_call` around each paid call, from any thread."""

    def __init__(self, pricing: dict[str, Price], budget: Budget) -> None:
        self._pricing, self._budget = pricing, budget
        self._lock = threading.Lock()
        self._calls = self._tokens = 0
        self._usd = 0.0

    @property
    def limits_usage(self) -> bool:
        """Whether a call's tokens decide if the next may be made."""
        return self._budget.tokens is not None or self._budget.usd is not None

    def usage(self, model: str | None, input_tokens: int | None, output_tokens: int | None) -> Usage:
        """With its cost, if the model has a price and the call reported tokens."""
        price = self._pricing.get(model or "")
        if price is None or (input_tokens is None and output_tokens is None):
            return Usage(input_tokens, output_tokens)
        return Usage(input_tokens, output_tokens, price.cost(input_tokens or 0, output_tokens or 0))

    def check_priced(self, model: str | None) -> None:
        if model and self._budget.usd is not None and model not in self._pricing:
            raise RunStopped(f"budget.usd cannot be held, because {model} has no price. Add it under `pricing`.")

    def before_call(self, model: str | None, *, is_model_call: bool) -> None:
        """Raises RunStopped once a limit is reached."""
        budget = self._budget
        self.check_priced(model)
        with self._lock:
            if is_model_call and budget.model_calls is not None and self._calls >= budget.model_calls:
                raise _reached(f"model_calls: {budget.model_calls:,}")
            if budget.tokens is not None and self._tokens >= budget.tokens:
                raise _reached(f"tokens: {budget.tokens:,}")
            if budget.usd is not None and self._usd >= budget.usd:
                raise _reached(f"usd: {budget.usd:g}")
            self._calls += is_model_call

    def after_call(self, model: str | None, usage: Usage, *, answered: bool) -> None:
        with self._lock:
            self._tokens += (usage.input_tokens or 0) + (usage.output_tokens or 0)
            self._usd += usage.cost_usd or 0
        if not answered or usage.cost_usd is not None or self._budget.usd is None:
            return
        if model:
            raise RunStopped(f"budget.usd cannot be held, because {model} reports no tokens. Use budget.model_calls.")
        if usage != Usage():
            raise RunStopped("budget.usd cannot be held, because the system reports tokens and no cost_usd.")


def _reached(limit: str) -> RunStopped:
    return RunStopped(f"The budget ({limit}) is reached. Finished work is kept: run again to go on from there.")
