"""The kinds of answer that a judge may be asked for: pass or fail, a score, a checklist's answers, or a winner."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

T = TypeVar("T")

# A name, then :, = or the end of a tag, with the quotes, emphasis and spaces that models put around them.
_IS = r"""\b[\s"'“”‘’`*_\\]{0,8}[:=>：][\s"'“”‘’`*_\\]{0,8}"""
# A list of choices, such as true|false, repeats the instruction and states nothing.
_NO_CHOICE = r"""\b(?!["'\\]*\s*\|)"""
_NUMBER = r"(-?\d{1,15}(?:\.\d{1,15})?)"


class Unreadable(Exception):
    """The message completes "the reply ..."."""


class AnswerFormat(ABC, Generic[T]):
    """The field of the reply's JSON object that holds the answer."""

    key: ClassVar[str]

    @property
    @abstractmethod
    def reminder(self) -> str:
        """What follows the prompt when the judge is asked again."""

    @property
    @abstractmethod
    def value_schema(self) -> dict[str, Any]: ...

    @abstractmethod
    def read(self, value: Any) -> T:
        """Raises Unreadable unless the value is an answer of this kind."""

    @abstractmethod
    def stated_in(self, text: str) -> list[T]:
        """Whatever looks like an answer, however loosely it is written."""

    def implied_by(self, text: str) -> list[T]:
        """The answers that ordinary sentences amount to."""
        return []

    @property
    def schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {self.key: self.value_schema, "rationale": {"type": "string"}},
            "required": [self.key, "rationale"],
            "additionalProperties": False,
        }


class PassOrFail(AnswerFormat[bool]):
    key = "pass"
    # "Expected answer: no" is about the case, and is no verdict.
    _STATED = re.compile(
        rf"\b(?:pass(?:ed|es)?|verdict|(?:final |my |(?<!\w ))(?:answer|result)){_IS}"
        rf"(true|yes|pass(?:ed)?|false|no|fail(?:ed)?|[01](?=\s*\}})){_NO_CHOICE}",
        re.IGNORECASE,
    )
    _IMPLIED = re.compile(
        r"(?:(?P<supposed>\b(?:would|could|to) )|(?P<negated>(?:not|n['’]t|never|nothing|none) ))?"
        r"\b(?:(?P<passes>pass(?:es|ed)?|true(?! \w))|fail(?:s|ed)?|false(?! \w)|is (?:wrong|incorrect|inaccurate))"
        r"\b(?![\"'|])",
        re.IGNORECASE,
    )

    @property
    def reminder(self) -> str:
        return '\n\nDoes the output meet the rubric? Answer in JSON alone, with "pass" set to either true or false.'

    @property
    def value_schema(self) -> dict[str, Any]:
        return {"type": "boolean"}

    def read(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise Unreadable('gives "pass" as neither true nor false')
        return value

    def stated_in(self, text: str) -> list[bool]:
        return [word.lower().startswith(("true", "yes", "pass", "1")) for word in self._STATED.findall(text)]

    def implied_by(self, text: str) -> list[bool]:
        claims = (claim for claim in self._IMPLIED.finditer(text) if not claim["supposed"])
        return [bool(claim["passes"]) != bool(claim["negated"]) for claim in claims]


@dataclass(frozen=True)
class ScoreOnScale(AnswerFormat[float]):
    low: float
    high: float

    key = "score"
    _STATED = re.compile(rf"\b(?:score|rating|grade){_IS}{_NUMBER}", re.IGNORECASE)
    _IMPLIED = re.compile(rf"\b(?:score (?:is|of|should be)|(?:give|rate|score|make) it an?) {_NUMBER}", re.IGNORECASE)

    @property
    def reminder(self) -> str:
        return f'\n\nAnswer in JSON alone, with "score" set to one number from {self.low:g} to {self.high:g}.'

    @property
    def value_schema(self) -> dict[str, Any]:
        # Anthropic refuses minimum and maximum.
        return {"type": "number"}

    def read(self, value: Any) -> float:
        if type(value) not in (int, float) or not self.low <= value <= self.high:
            raise Unreadable(f'gives a "score" that is not a number from {self.low:g} to {self.high:g}')
        return float(value)

    def stated_in(self, text: str) -> list[float]:
        return [float(number) for number in self._STATED.findall(text)]

    def implied_by(self, text: str) -> list[float]:
        return [float(number) for number in self._IMPLIED.findall(text)]


@dataclass(frozen=True)
class YesOrNoList(AnswerFormat[tuple[bool, ...]]):
    count: int

    key = "answers"
    _STATED = re.compile(rf"\banswers{_IS}\[([^\[\]<]*)", re.IGNORECASE)
    _WORD = re.compile(r"\b(?:true|yes|false|no)\b", re.IGNORECASE)

    @property
    def reminder(self) -> str:
        return f'\n\nAnswer in JSON alone, with "answers" set to a list of exactly {self.count} true or false values.'

    @property
    def value_schema(self) -> dict[str, Any]:
        return {"type": "array", "items": {"type": "boolean"}}

    def read(self, value: Any) -> tuple[bool, ...]:
        if not isinstance(value, list) or not all(isinstance(answer, bool) for answer in value):
            raise Unreadable('gives "answers" that are not a list of true or false')
        if len(value) != self.count:
            raise Unreadable(f"answers {len(value)} questions of {self.count}")
        return tuple(value)

    def stated_in(self, text: str) -> list[tuple[bool, ...]]:
        lists = (self._WORD.findall(inside) for inside in self._STATED.findall(text))
        return [tuple(word.lower() in ("true", "yes") for word in words) for words in lists if words]


class Winner(AnswerFormat[str]):
    key = "winner"
    _CHOICES = ("first", "second", "tie")
    _STATED = re.compile(rf"(?:\bwinner|verdict|answer){_IS}(first|second|tie){_NO_CHOICE}", re.IGNORECASE)
    _IMPLIED = re.compile(r"\b(first|second)(?: \w+)? (?:is better|wins)\b", re.IGNORECASE)

    @property
    def reminder(self) -> str:
        return '\n\nWhich output is better? Answer in JSON alone, with "winner" set to first, second or tie.'

    @property
    def value_schema(self) -> dict[str, Any]:
        return {"type": "string", "enum": list(self._CHOICES)}

    def read(self, value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in self._CHOICES:
            raise Unreadable('gives a "winner" that is not first, second or tie')
        return value.lower()

    def stated_in(self, text: str) -> list[str]:
        return [word.lower() for word in self._STATED.findall(text)]

    def implied_by(self, text: str) -> list[str]:
        return [word.lower() for word in self._IMPLIED.findall(text)]


def has_words(rationale: str) -> bool:
    """False for an empty rationale, and for the prompt's own "..."."""
    return bool(rationale.strip(" \t\r\n.…"))
