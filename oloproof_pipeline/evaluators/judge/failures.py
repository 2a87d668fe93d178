"""What a failed call means: try again, give the case up, or stop the run."""

import json
import math
import time
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

import httpx

from oloproof_pipeline.evaluators.judge.connections import MAX_REPLY_BYTES, ReplyTooLarge, Response
from oloproof_pipeline.evaluators.judge.redact import redact
from oloproof_pipeline.values import lookup

MAX_RETRY_AFTER_S = 120
_SPENT = ("insufficient_quota", "billing_error")

Code = Literal["model_unreachable", "model_timeout", "model_rate_limited", "model_error", "model_refused_request"]


@dataclass(frozen=True)
class Failure:
    """`what` completes a sentence that begins with the model and its address."""

    code: Code
    what: str
    retry: bool = False
    fatal: bool = False
    wait_s: float | None = None


def of_error(error: Exception, timeout_s: float, key: str | None) -> Failure:
    cause = redact(str(error), key, 200)
    match error:
        case ReplyTooLarge():
            return Failure("model_error", f"sent a reply above the limit of {MAX_REPLY_BYTES // 2**20} MiB")
        case httpx.ConnectTimeout():
            return Failure("model_unreachable", "cannot be reached: connecting timed out")
        case httpx.ConnectError() | httpx.ProxyError():
            return Failure("model_unreachable", f"cannot be reached: {cause}", retry=True)
        case httpx.TimeoutException():
            # The call may have been paid for, and would likely be as slow again.
            return Failure("model_timeout", f"gave no whole reply within timeout_s, {timeout_s:g} s")
        case httpx.InvalidURL():
            return Failure("model_unreachable", f"cannot be reached: {cause}")
    return Failure("model_error", f"broke off the call: {cause}", retry=True)


def of_response(response: Response, key: str | None, key_variable: str | None) -> Failure:
    status, text = response.status, response.body.decode(errors="replace")
    what = f"answered {status}: {server_message(text, key)}".removesuffix(": ")
    wait_s = _retry_after(response.headers)
    if status in (401, 403):
        hint = f"Check the key in {key_variable}" if key_variable else "No key was sent: name one in api_key_env"
        return Failure("model_refused_request", f"{what.rstrip('.')}. {hint}", fatal=True)
    if status == 402 or (status in (400, 429) and _is_spent(text)):
        return Failure("model_refused_request", f"has no quota left, and {what}", fatal=True)
    if status in (408, 409, 429) or status >= 500:
        if wait_s is not None and wait_s > MAX_RETRY_AFTER_S:
            return Failure("model_rate_limited", f"asks for a wait of {wait_s:.0f} s, and {what}", fatal=True)
        return Failure("model_rate_limited" if status == 429 else "model_error", what, retry=True, wait_s=wait_s)
    if 300 <= status < 400:
        target = redact(response.headers.get("location", "").partition("?")[0], key, 200)
        return Failure("model_refused_request", f"redirects to {target}; set base_url to the final address")
    hint = ". Check model, and that base_url ends as the server's does, often in /v1" if status == 404 else ""
    return Failure("model_refused_request", what.rstrip(".") + hint)


def server_message(text: str, key: str | None) -> str:
    """The sentence in an error body, wherever this kind of server puts it."""
    body = parse(text)
    places = (lookup(body, path) for path in ("error.message", "0.error.message", "error", "message", "detail"))
    message = next((place for place in places if isinstance(place, str)), text)
    return redact(" ".join(message.split()), key, 500)


def _is_spent(text: str) -> bool:
    # Only the error's own fields count: a body may echo the case, which may say anything.
    body = parse(text)
    kinds = (lookup(body, "error.type"), lookup(body, "error.code"))
    message = str(lookup(body, "error.message"))
    return any(kind in _SPENT for kind in kinds) or message.startswith("Your credit balance is too low")


def parse(text: str) -> Any:
    """The JSON value of a body, or None."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _retry_after(headers: httpx.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            seconds = float(value) * unit
        except ValueError:
            date = parsedate_tz(value)
            seconds = mktime_tz(date) - time.time() if date and date[0] <= 9999 else math.nan
        if not math.isnan(seconds):
            return max(seconds, 0.0)
    return None
