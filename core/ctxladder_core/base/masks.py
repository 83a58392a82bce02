"""Puts masks in the place of secrets, and secrets in the place of masks.

A mask holds nothing that JSON or a script would have to escape. It does not start as our notices do, since a reader
would then take a prompt that begins with a secret for one of those. Its id says nothing about the secret.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ctxladder_core.base.secrets import secrets_in
from ctxladder_core.base.spans import (
    COLOUR_CODE,
    Span,
    escaped,
    fits_a_string,
    is_json,
    merged,
    seen_through,
    strings_in,
    unescaped,
    within_strings,
)

ID_DIGITS = 8
_SIGN = "masked by ctxladder]"
_MASK = re.compile(rf"\[secret (?:([0-9a-f]{{{ID_DIGITS}}}) )?{re.escape(_SIGN)}")

_LONGEST_TITLE, _SHORTEST_PART = 200, 6
_SHORTEST_REPEAT = 4
_LONG = 16
"""A value of this length is no part of another word, wherever it stands."""
_ORDINARY = re.compile(
    r".{0,5}|[A-Za-z]{0,9}|[A-Za-z][a-z _.-]{0,14}|[A-Z _.-]{0,15}|[A-Za-z]+(?:[_.][A-Za-z]+)+|[\d.]{0,11}"
)
"""A word, a name in code or a number. It may well be a password, but most of its occurrences are not."""
_INTRODUCED = re.compile(r"(?i)(?:pass\w{0,6}|secret|token|key)\b[\w `]{0,40} (?:is|was|to|be):? [`'\"*]{0,3}$")
_INTRODUCTION_CHARS = 70
_COLOUR = rf"{COLOUR_CODE}|\\u001[bB]\[[0-9;]{{0,40}}[mK]"
_SEPARATOR = re.compile(rf"{_COLOUR}|\\[nrt]")
"""It parts two words, though it ends in a letter."""
_FEW_VALUES = 64
_BLOCK = re.compile(r".{1,2048}+[\w\[;\\]*+", re.DOTALL | re.ASCII)
"""A stretch of a text that ends inside no word and no colour code."""
_WORD_BYTES = bytes(byte if bytes([byte]).isalnum() else ord(" ") for byte in range(256))


class Occurrence(NamedTuple):
    start: int
    end: int
    value: str
    """In JSON, without the escapes."""


def mask_of(mask_id: str = "") -> str:
    """One without an id stands for a secret that no export has on record."""
    return f"[secret {mask_id} {_SIGN}" if mask_id else f"[secret {_SIGN}"


def has_masks(text: str) -> bool:
    return _SIGN in text


def mask_ids_in(text: str) -> list[str]:
    return list(filter(None, _MASK.findall(text))) if has_masks(text) else []


def detected(text: str) -> list[Occurrence]:
    """The secrets that a text shows to be such. A mask is none, though it stands where only a password would."""
    parts = _between_masks(text)
    return _occurrences(text, [(at + start, at + end) for at, part in parts for start, end in secrets_in(part)])


def with_masks(text: str, found: Iterable[Occurrence], mask: Callable[[Occurrence], str]) -> str:
    parts, done = list[str](), 0
    for each in found:
        parts += text[done : each.start], mask(each)
        done = each.end
    return "".join([*parts, text[done:]])


def without_a_cut_secret(title: str, secrets: Iterable[str], mask: str) -> str:
    """Whoever made a title may have cut it in the middle of a secret."""
    values, words = [" ".join(value.split()) for value in secrets], title.rstrip("…. ")[:_LONGEST_TITLE]
    for at in range(len(words) - _SHORTEST_PART + 1):
        if any(value.startswith(words[at:]) and value != words[at:] for value in values):
            return words[:at] + mask
    return title


def unmasked(text: str, values: Mapping[str, str], is_script: bool = False) -> str:
    """`text` with the secrets of those masks whose ids are in `values`."""
    if not (values and has_masks(text)):
        return text
    in_json, strings = is_json(text), strings_in(text) if is_script else []

    def secret(match: re.Match[str]) -> str:
        value = values.get(match[1], match[0])
        at = bisect_right(strings, (match.start(), len(text)))
        is_quoted = at and strings[at - 1][1] >= match.end()
        return escaped(value) if in_json or (is_quoted and not fits_a_string(value)) else value

    return _MASK.sub(secret, text)


class KnownSecrets:
    """Values that are known to be secrets, and are therefore found again where nothing shows what they are."""

    def __init__(self) -> None:
        self.ids: dict[str, str] = {}
        """The id of each value's mask, which may be empty."""
        self._by_word: dict[bytes, set[str]] = {}
        """The ways to spell each value, by its longest word."""

    def add(self, value: str, mask_id: str = "") -> None:
        if value not in self.ids and len(value) >= _SHORTEST_REPEAT:
            spellings = {value, escaped(value), escaped(escaped(value)), json.dumps(value)[1:-1]}
            self._by_word.setdefault(max(_words(value), key=len, default=b""), set()).update(spellings)
        self.ids[value] = self.ids.get(value) or mask_id

    def learn(self, text: str) -> list[Occurrence]:
        found = detected(text)
        for each in found:
            self.add(each.value)
        return found

    def all_in(self, text: str, shown: list[Occurrence]) -> list[Occurrence]:
        """`shown` is what was `detected` in the text."""
        repeats = self._repeats(text)
        return _occurrences(text, [*repeats, *(each[:2] for each in shown)]) if repeats else shown

    def mask(self, text: str) -> str:
        """Learn the secrets of a text, and mask all that are known. Every line keeps its number."""

        def mask(each: Occurrence) -> str:
            return "\n".join([mask_of(self.ids.get(each.value, ""))] * (text.count("\n", each.start, each.end) + 1))

        return with_masks(text, self.all_in(text, self.learn(text)), mask)

    def _repeats(self, text: str) -> list[Span]:
        spans = self._plain_repeats(text)
        if self._by_word and ("\x1b[" in text or "\\u001" in text):  # A colour may stand in the middle of a value.
            spans += seen_through(_COLOUR, self._plain_repeats, text)
        return spans

    def _plain_repeats(self, text: str) -> list[Span]:
        return [
            (at + start, at + end)
            for at, part in _between_masks(text)
            for value, block in self._candidates(part)
            for start, end in _repeats_of(value, part, block)
        ]

    def _candidates(self, text: str) -> Iterator[tuple[str, Span]]:
        """Values, each with where it may be. A search of all the text for each of many would take quadratic time."""
        if len(self._by_word) <= _FEW_VALUES:
            values = (value for spellings in self._by_word.values() for value in spellings)
            yield from ((value, (0, len(text))) for value in values if value in text)
            return
        for block in _BLOCK.finditer(text):
            for word in filter(self._by_word.__contains__, {b"", *_words(block[0])}):
                yield from ((value, block.span()) for value in self._by_word[word])


def _repeats_of(value: str, text: str, block: Span) -> Iterator[Span]:
    """Those that reach into the block."""
    is_ordinary, end = _ORDINARY.fullmatch(value), max(0, block[0] - len(value))
    while (start := text.find(value, end, block[1] + len(value))) >= 0:
        end = start + len(value)
        before = _SEPARATOR.sub(" ", text[max(0, start - _INTRODUCTION_CHARS) : start])
        is_in_a_word = any(char.isascii() and char.isalnum() for char in before[-1:] + text[end : end + 1])
        if (len(value) >= _LONG or not is_in_a_word) and (not is_ordinary or _INTRODUCED.search(before)):
            yield start, end


def _words(text: str) -> list[bytes]:
    return _SEPARATOR.sub(" ", text).encode(errors="replace").translate(_WORD_BYTES).split()


def _between_masks(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    for match in _MASK.finditer(text) if has_masks(text) else ():
        yield start, text[start : match.start()]
        start = match.end()
    yield start, text[start:]


def _occurrences(text: str, spans: list[Span]) -> list[Occurrence]:
    """In order, with spans that overlap as one."""
    in_json = bool(spans) and is_json(text)
    spans = merged(within_strings(text, spans) if in_json else spans)
    return [Occurrence(a, b, unescaped(text[a:b]) if in_json else text[a:b]) for a, b in spans]
