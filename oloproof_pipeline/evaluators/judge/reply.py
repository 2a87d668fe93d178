"""The one reader of judges' replies. Whatever is not plainly a verdict is no answer.

A reply is split into JSON objects and the prose around them, without the model's thinking. It has a verdict if an
object with the answer's key stands apart from the prose, and nothing else in the reply says otherwise.
"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from oloproof_pipeline.evaluators.judge.answers import AnswerFormat, Unreadable
from oloproof_pipeline.evaluators.judge.prompt import quoted

T = TypeVar("T")

MAX_OBJECTS = 1000

# How each family of models opens and closes its thinking.
_THINK = r"(?:\w+:)?(?:think(?:ing)?|thoughts?|reasoning|reflection|analysis|scratchpad)"
_OPENS = (
    rf"<{_THINK}(?: [^<>]{{0,80}})?>|\[{_THINK}\]|◁think▷|<\|(?:think|begin_of_thought|start_thinking|inner_prefix)\|>"
    r"|<\|channel\|>analysis|<\|channel>thought|<unused94>"
)
_CLOSES = (
    rf"</{_THINK} ?>|\[/{_THINK}\]|◁/think▷|<\|(?:/think|end_of_thought|end_thinking|inner_suffix)\|>"
    r"|<unused95>|\.\.\.done thinking\."
    r"|<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>|assistantfinal|<channel\|>"
)
_LANDMARK = re.compile(rf'(?P<object>\{{\s*")|(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})', re.IGNORECASE)
_END_OF_THINKING = re.compile(_CLOSES, re.IGNORECASE)
_BRACE = re.compile(rf"[{{}}]|(?={_CLOSES})", re.IGNORECASE)

# Code fences, emphasis, and tags such as <answer> or <|end|>.
_MARKUP = re.compile(r"```\w*|[`*\ufeff]|</?[\w|]{1,30}>|^json$", re.MULTILINE)
_STARTS_A_SENTENCE = re.compile(r"(?:\A|[\n.!?。！？])[ \t>•\[-]*\Z")
_INTRODUCES = re.compile(r"(?:[:：=–—-]|\b(?:is|say|answer|verdict|result|json))[\s\[]*\Z", re.IGNORECASE)
_CONTINUES_A_SENTENCE = re.compile(r"[ \t]*[,;，；、]|[ \t]*\(?[a-z]|\s*(?:because|would|but|if|unless)\b")
_END_OF_CLAUSE = re.compile(r"[.!?,;。\n]\s")
_NOT_MEANT = re.compile(
    r"(?:n['’]t|not|never|wrong to)\b.{0,20}\b(?:return|say|give|answer|output|respond|reply|write|provide|be)\b"
    r"|\bI (?:can|wo|will |do ?)(?:n['’]t|['’]t| ?not)|\b(?:unable|refuse|if|would be|might|example|such as)\b"
    r"|\b(?:format (?:is|should)|template|draft|initial(?:ly)?|thought|thinking)\b",
    re.IGNORECASE,
)
# The last sentence before the object, where it makes the object a supposition or a draft.
_SUPPOSED = re.compile(
    rf"(?:\b(?:if|had)\b[^.!?\n]{{0,200}}\bwould\b[^.!?\n]{{0,40}}|\bwould look like[^.!?\n]{{0,20}}\.?|```{_THINK})"
    r"\s*(?:```\w*\s*)?\Z",
    re.IGNORECASE,
)
_TAKEN_BACK = re.compile(
    r"(?:\A|[\n.!?])\W{0,8}(?:wait|actually|but|however|no[,.!]|not really|oops|hmm+|sorry)(?!\w)"
    r"|\b(?:correction|corrected|on second thought|scratch that|i was wrong|disregard|reconsider)",
    re.IGNORECASE,
)
# The last words before the object, where they end a sentence such as "The caption fails."
_CONCLUSION = re.compile(r"[^.!?\n]{0,60}\b(?:(?:pass|fail)(?:e?s|ed)?|is wrong|is incorrect)[.!]\s*\Z", re.IGNORECASE)
_LAYOUT = re.compile(r"\\+[nrt]|[\s\\]")
_LEAD = 24


class Answer(NamedTuple, Generic[T]):
    value: T
    rationale: str


class _Object(NamedTuple):
    before: str  # the prose since the previous object
    source: str
    fields: dict[str, Any] | None  # None where the JSON is broken
    after: str = ""  # the prose up to the next object


def read_answer(reply: str, form: AnswerFormat[T], prompt: str = "") -> Answer[T]:
    """Raises Unreadable. An object that the reply merely quotes from the prompt is not the judge's own."""
    objects = _objects(reply)
    is_bare = len(objects) == 1 and not _plain(objects[0].before + objects[0].after).strip()
    answer: Answer[T] | None = None
    stated: list[T] = []
    for found in objects:
        is_own = is_bare or not _is_quotation(found, prompt)
        if is_own and found.fields is not None and form.key in found.fields:
            value = form.read(found.fields[form.key])
            stated += [value, *form.stated_in(_other_fields(found.fields))]
            if is_bare or _stands_apart(found):
                answer = Answer(value, _rationale(found.fields))
                stated += _concluded(found.before, form)
        elif is_own and answer and found.fields is None and f'"{form.key}"' in found.source:
            raise Unreadable("holds a verdict whose JSON is broken")
        elif is_own and (loose := form.stated_in(found.source)):
            if found.fields is None:
                raise Unreadable("holds a verdict whose JSON is broken")
            stated += loose
        if not is_bare:
            stated += form.stated_in(found.before) + form.stated_in(found.after)
        if answer and found.after:
            if _TAKEN_BACK.search(found.after):
                raise Unreadable("takes its verdict back")
            stated += form.implied_by(found.after)
    if len(set(stated)) > 1:
        raise Unreadable("holds verdicts that disagree")
    if answer is None:
        problem = "mentions a verdict without giving one" if stated else f'holds no JSON object with "{form.key}"'
        raise Unreadable(problem if reply.strip() else "is empty")
    return answer


def _rationale(fields: dict[str, Any]) -> str:
    rationale = fields.get("rationale") or ""
    return rationale if isinstance(rationale, str) else json.dumps(rationale, ensure_ascii=False)


def _other_fields(fields: dict[str, Any]) -> str:
    """Those that could hold a second verdict, such as `"verdict": "fail"`. Nested ones are about parts of the case."""
    simple = (name for name, value in fields.items() if name != "rationale" and not isinstance(value, dict | list))
    return "\n".join(f"{name}: {fields[name]}" for name in simple if len(str(fields[name])) < 12)


def _plain(prose: str) -> str:
    return _MARKUP.sub("", prose)


def _stands_apart(found: _Object) -> bool:
    """False for an object in the middle of a sentence, or one that a denial or an example introduces."""
    before, after = _plain(found.before[-400:]), _plain(found.after[:400])
    if _CONTINUES_A_SENTENCE.match(after) or _SUPPOSED.search(found.before[-400:]):
        return False
    if _INTRODUCES.search(before):
        return not _NOT_MEANT.search(_END_OF_CLAUSE.split(before.rstrip())[-1])
    return bool(_STARTS_A_SENTENCE.search(before))


def _concluded(before: str, form: AnswerFormat[T]) -> list[T]:
    conclusion = _CONCLUSION.search(_plain(before[-200:]))
    return form.implied_by(conclusion[0])[-1:] if conclusion else []


def _is_quotation(found: _Object, prompt: str) -> bool:
    """Whether it is part of the case, or a rubric's example that a weak model repeats with the words before it."""
    lead = _squashed(found.before[-_LEAD:])
    if len(lead) >= _LEAD // 2 and lead + _squashed(found.source) in _squashed(prompt):
        return True
    case = _squashed(prompt.rpartition("\n\nInput:\n")[2])
    as_in_prompt = found.source if found.fields is None else quoted(found.fields)
    return _squashed(found.source) in case or _squashed(as_in_prompt) in case


@lru_cache(maxsize=8)
def _squashed(text: str) -> str:
    """Without spaces and escapes, which differ between a text and its quotation in JSON."""
    return _LAYOUT.sub("", text)


def _objects(text: str) -> list[_Object]:
    """The outermost JSON objects that stand outside the model's thinking."""
    found: list[_Object] = []
    prose: list[str] = []
    position = 0
    while mark := _LANDMARK.search(text, position):
        prose.append(text[position : mark.start()])
        if mark["closes"]:
            # Some chat templates open the thinking themselves, so the reply only closes it.
            found, prose, position = [], [], mark.end()
        elif mark["opens"]:
            end = _END_OF_THINKING.search(text, mark.end())
            if end is None:
                raise Unreadable("ends while the model is still thinking")
            prose.append("\n")
            position = end.end()
        elif len(found) == MAX_OBJECTS:
            raise Unreadable(f"holds more than {MAX_OBJECTS} JSON objects")
        else:
            found.append(_object_at(text, mark.start(), "".join(prose)))
            prose, position = [], mark.start() + len(found[-1].source)
    following = [*(each.before for each in found[1:]), "".join(prose) + text[position:]]
    return [each._replace(after=after) for each, after in zip(found, following, strict=False)]


def _object_at(text: str, start: int, before: str) -> _Object:
    try:
        fields, end = _decoder.raw_decode(text, start)
    except (ValueError, RecursionError):
        # An object inside a broken one, such as a quotation in its rationale, must not be taken for the verdict.
        return _Object(before, text[start : next(_closings(text, start), len(text))], None)
    return _Object(before, text[start:end], fields)


def _closings(text: str, start: int) -> Iterator[int]:
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0 or not brace[0]:
            yield brace.end()


def _refusing_contrary_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs) and any(name != "rationale" and fields[name] != value for name, value in pairs):
        raise ValueError("two values for one key")
    return fields


# Not strict, since models put real line breaks in a rationale.
_decoder = json.JSONDecoder(strict=False, object_pairs_hook=_refusing_contrary_repeats)
