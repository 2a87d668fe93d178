"""The one reader of judges' replies. Whatever is not plainly a verdict is no answer."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from oloproof_pipeline.evaluators.judge.prompt import quoted

_LANDMARK = re.compile(r'<think(?:ing)?>|</think(?:ing)?>|\{\s*"')
_END_OF_THOUGHT = re.compile(r"</think(?:ing)?>")
_BRACE = re.compile(r"[{}]|(?=</think(?:ing)?>)")
_STATED = re.compile(r'"pass"\s*:\s*(?:true|false)\b(?!\s*\|)')
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")
_LAYOUT = re.compile(r"\\+[nrt]|[\s\\]")
_LEAD = 24
MAX_OBJECTS = 1000


class Unreadable(Exception):
    """The message completes "the reply ..."."""


class Answer(NamedTuple):
    passed: bool
    rationale: str


class _Found(NamedTuple):
    lead: str  # the words just before it
    source: str
    fields: dict[str, Any] | None  # None where the JSON is broken


def read_verdict(reply: str, prompt: str = "") -> Answer:
    """The verdict in a reply. One that prose merely quotes from the prompt is not the judge's own."""
    bare = _FENCE.sub("", reply).strip()
    answers = []
    for found in _objects(bare):
        source, fields = found.source, found.fields
        if '"pass"' not in source or (source != bare and _is_quotation(found, prompt)):
            continue
        if fields is None and _STATED.search(source):
            raise Unreadable("holds a verdict whose JSON is broken")
        if fields is not None and "pass" in fields:
            answers.append(_answer(fields))
    if not answers:
        raise Unreadable("holds no verdict" if bare else "is empty")
    if len({answer.passed for answer in answers}) > 1:
        raise Unreadable("holds verdicts that disagree")
    return answers[-1]


def _answer(fields: dict[str, Any]) -> Answer:
    if not isinstance(fields["pass"], bool):
        raise Unreadable('gives "pass" as neither true nor false')
    rationale = fields.get("rationale") or ""
    return Answer(
        fields["pass"], rationale if isinstance(rationale, str) else json.dumps(rationale, ensure_ascii=False)
    )


def _is_quotation(found: _Found, prompt: str) -> bool:
    """Whether it is part of the case, or a rubric's example that a weak model repeats with the words before it."""
    if len(_squashed(found.lead)) >= _LEAD // 2 and _squashed(found.lead + found.source) in _squashed(prompt):
        return True
    case = _squashed(prompt.rpartition("\n\nInput:\n")[2])
    as_in_prompt = found.source if found.fields is None else quoted(found.fields)
    return _squashed(found.source) in case or _squashed(as_in_prompt) in case


@lru_cache(maxsize=8)
def _squashed(text: str) -> str:
    return _LAYOUT.sub("", text)


def _objects(text: str) -> list[_Found]:
    """The outermost JSON objects that stand outside the model's thinking."""
    found: list[_Found] = []
    position = 0
    while mark := _LANDMARK.search(text, position):
        if mark[0].startswith("</"):
            # Some chat templates open the thought themselves, so the reply only closes it.
            found, position = [], mark.end()
        elif mark[0].startswith("<"):
            end = _END_OF_THOUGHT.search(text, mark.end())
            if end is None:
                raise Unreadable("ends while the model is still thinking")
            position = end.end()
        elif len(found) == MAX_OBJECTS:
            raise Unreadable(f"holds more than {MAX_OBJECTS} JSON objects")
        else:
            found.append(_object_at(text, mark.start()))
            position = mark.start() + len(found[-1].source)
    return found


def _object_at(text: str, start: int) -> _Found:
    lead = text[max(0, start - _LEAD) : start]
    try:
        fields, end = _decoder.raw_decode(text, start)
    except (ValueError, RecursionError):
        # An object inside a broken one, such as a quotation in its rationale, must not be taken for the verdict.
        return _Found(lead, text[start : next(_closings(text, start), len(text))], None)
    return _Found(lead, text[start:end], fields)


def _closings(text: str, start: int) -> Iterator[int]:
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0 or not brace[0]:
            yield brace.end()


def _without_second_thoughts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len({repr(value) for key, value in pairs if key == "pass"}) > 1:
        raise ValueError("two values for one key")
    return dict(pairs)


# Not strict, since models put real line breaks in a rationale.
_decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_second_thoughts)
