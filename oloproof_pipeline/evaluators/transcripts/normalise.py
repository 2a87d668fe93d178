"""Removing the differences between two texts that are a writer's choice, and keeping those that change a number."""

import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Literal

import regex

Normalisation = Literal["basic", "english", "none"]

MINUS = "\N{MINUS SIGN}"
_INVISIBLE = regex.compile(r"[[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cc}]--[\t\n\v\f\r\x85]]", regex.V1)
# Arabic, Syriac and Hebrew vowel signs, the Arabic stretching stroke, Cyrillic stress, and the dot that İ leaves.
_OPTIONAL_MARKS = regex.compile(
    r"[\u0610-\u061a\u0640\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06ed\u0730-\u074a]|(?=\p{Mn})\p{Hebrew}"
    r"|(?<=\p{Cyrillic})\u0301|(?<=i)\u0307"
)
_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼʻ`´", "'"))
# Keyboards differ in the Persian and Arabic forms of yeh and kaf, and in the Romanian comma and cedilla.
_SAME_CHARACTERS = str.maketrans("ʼ٫٬٪\u0671\u06cc\u06a9șțё♪♫", "'.,%\u0627\u064a\u0643şţе  ")
_DOTTED_LETTERS = regex.compile(r"(?<![\p{Cased}\d'])\p{Cased}(?:\.\p{Cased})+(?![\p{Cased}\d])")

# NFKC would turn 10² into 102, and 1½ into 11⁄2.
_EXPONENT = regex.compile(r"(?<=\d)(?=[⁰¹²³⁴-⁹⁻])")
_FRACTION = regex.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_GROUPED_BY_SPACES = regex.compile(r"(?<![\d.,])\d{1,3}(?:[\u00a0\u2009\u202f]\d{3})+(?!\d)")
_DIGITS_AND_SEPARATORS = regex.compile(r"\d+(?:[.,'·]\d+)+")
_GROUPED = regex.compile(r"[1-9]\d{0,2}(?:[,']\d{2,3})*[,']\d{3}(?:\.\d+)?")
_GROUPED_BY_POINTS = regex.compile(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+|\.\d{3})")
_BARE_DECIMAL = regex.compile(r"(?:(?<![\p{Cased}\d.])\.|(?<![^\s(-]),)(?=\d)")
_NEGATIVE = regex.compile(r"(?:(?<![\p{Cased}\d%\p{Pd}])|(?<=\de))[-‐‒–](?=\p{Sc}?\d)")
# Unicode calls % & # @ and ‰ punctuation, but they are spoken. Apostrophes are dealt with last.
_PUNCTUATION = regex.compile(r"(?!(?<=\d)[./:](?=\d))[\p{P}--[%&#@‰']]", regex.V1)

_TAG = regex.compile(r"\[[^\]\d]*\]|<[^>\d]*>")
_ONE_IN_A_NUMBER = regex.compile(r"\bone(?=\.\d|\.one\b|%)|(?<=[\d.$€£¢-])one\b")


def normalise(text: str, how: Normalisation = "basic") -> str:
    visible = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    if how == "none":
        return visible.strip()
    if how == "english":
        return " ".join(_english(_basic(_TAG.sub(" ", visible))).split())
    return " ".join(_basic(visible).replace("'", "").split())


def with_turkish_capitals(text: str, other: str) -> str:
    """Turkish writes ı as I in capitals. A word takes that reading where the other text spells it with ı."""
    if "ı" not in other:
        return text
    spelled = set(normalise(other).split())

    def lowered(word: regex.Match[str]) -> str:
        turkish = word[0].replace("I", "ı")
        return turkish if normalise(turkish) in spelled else word[0]

    return regex.sub(r"\w+(?:['’]\w+)?", lowered, normalise(text, "none"))


def _basic(text: str) -> str:
    text = _FRACTION.sub(" ", _EXPONENT.sub("^", text.translate(_APOSTROPHES)))
    text = _GROUPED_BY_SPACES.sub(lambda number: "".join(number[0].split()), text)
    # In Chinese and Japanese the wide comma parts the items of a list, and is never a decimal sign.
    text = regex.sub(r"，(?!\d{3}(?!\d))", " ", text)
    text = unicodedata.normalize("NFKC", text).casefold().translate(_SAME_CHARACTERS).replace("⁄", "/")
    text = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", text))
    text = regex.sub(r"(?![0-9])\d", lambda digit: str(unicodedata.decimal(digit[0], digit[0])), text)
    text = _DOTTED_LETTERS.sub(lambda letters: letters[0].replace(".", ""), text)
    text = _DIGITS_AND_SEPARATORS.sub(lambda number: _plain_number(number[0]), text)
    text = _NEGATIVE.sub(MINUS, _BARE_DECIMAL.sub("0.", text))
    return _PUNCTUATION.sub(" ", regex.sub(r"(?<=\d) (?=[%‰])", "", text))


def _plain_number(number: str) -> str:
    """Without thousands separators, and with a point as its decimal sign."""
    if _GROUPED.fullmatch(number):
        return regex.sub("[,']", "", number)
    if _GROUPED_BY_POINTS.fullmatch(number):
        return number.replace(".", "").replace(",", ".")
    if regex.fullmatch(r"\d+[,·]\d+", number):
        return regex.sub("[,·]", ".", number)
    return regex.sub("[,'·]", " ", number)


def _english(text: str) -> str:
    # Whisper's normaliser would drop a minus sign, a fraction's stroke, < and >, and take 5 mm for a hesitation.
    text = regex.sub(r"[<>](?= ?\d)", lambda sign: " less than " if sign[0] == "<" else " more than ", text)
    text = regex.sub(rf"{MINUS}(?=\p{{Sc}}?\d)", " minus ", text)
    text = regex.sub(r"(?<=\d)/(?=\d)", " over ", text)
    text = regex.sub(r"(?<=\d) ?mm\b", " millimeters", text)
    # It parses each number, and Python refuses one of thousands of digits, as a looping model may write.
    return _whisper_normaliser()(regex.sub(r"\d{500}(?=\d)", r"\g<0> ", text))


@cache
def _whisper_normaliser() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    normaliser = EnglishTextNormalizer()
    numbers = normaliser.standardize_numbers
    # It writes 1 as "one" even inside a number, and then loses the point of "2.one".
    normaliser.standardize_numbers = lambda text: _ONE_IN_A_NUMBER.sub("1", numbers(text))
    return lambda text: str(normaliser(text))
