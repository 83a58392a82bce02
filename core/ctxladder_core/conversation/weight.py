"""The weight of a text: its size as tokenizers see it, before any one model's rate is applied.

Tokenizers merge lower-case letters and spaces into long tokens, and do far worse on digits, capitals and
punctuation. So each character is weighed by its class. A number always starts a token and ends one, which costs
extra in columns of figures and in hashes. `tests/scores/weights.py` fits these weights to the o200k tokenizer.
"""

import string
from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import itemgetter
from typing import Final
from zlib import adler32

UNIT: Final = 20
"""The weight of one token, at a rate of 1."""

_STRETCHES: Final = 16
_STRETCH: Final = 128
_SAMPLE: Final = _STRETCHES * _STRETCH
_DENSE: Final = 16
"""The weight of a character of hex or base64, in which a tokenizer finds no words."""
_ENCODED: Final = (string.ascii_letters + string.digits + "+/=").encode()

# No other class may weigh the same as one of these three, since pairs are found among the weights.
_SPACE, _LOWER, _DIGIT = 2, 5, 11

CLASSES: Final[dict[str, tuple[bytes | range, int]]] = {
    "punctuation": (range(0x80), 13),
    "lower case": (string.ascii_lowercase.encode(), _LOWER),
    "upper case": (string.ascii_uppercase.encode(), 8),
    "digits": (string.digits.encode(), _DIGIT),
    "spaces": (b" \t\r", _SPACE),
    "line ends": (b"\n", 17),
    "accented Latin": (range(0xC2, 0xCE), 19),
    "Greek": (range(0xCE, 0xD0), 9),
    "Cyrillic": (range(0xD0, 0xD7), 7),
    "Hebrew and Arabic": (range(0xD7, 0xE0), 9),
    "Indic and Thai": (b"\xe0", 9),
    "symbols and rarer scripts": (b"\xe1\xe2\xee\xef", 17),
    "kana": (b"\xe3", 15),
    "Chinese characters": (range(0xE4, 0xEA), 19),
    "Hangul": (range(0xEA, 0xEE), 15),
    "emoji": (range(0xF0, 0x100), 31),
}
"""The first bytes, in UTF-8, of each class of characters, and its weight. A later row wins."""

_AFTER_SPACE, _AFTER_SPACES, _BEFORE_LETTER = (
    bytes([_SPACE, _DIGIT]),
    bytes([_SPACE, _SPACE, _DIGIT]),
    bytes([_DIGIT, _LOWER]),
)


def weight_table(classes: Iterable[tuple[bytes | range, int]]) -> bytes:
    """For `bytes.translate`. The bytes that continue a character weigh nothing."""
    table = bytearray(256)
    for members, weight in classes:
        for byte in members:
            table[byte] = weight
    return bytes(table)


_WEIGHTS: Final = weight_table(CLASSES.values())


def weigh(text: str) -> int:
    """Return the weight of `text`. A long text is weighed by evenly spread stretches of it."""
    size = count = len(text)
    if size > _SAMPLE:
        text, count = _stretches(text), _SAMPLE
    sample = text.encode()
    weights = sample.translate(_WEIGHTS)
    # The low half of an Adler-32 is the sum of the bytes, at the speed of C. A sample cannot overflow it.
    weight = adler32(weights, 0) & 0xFFFF
    if _DIGIT in weights:
        weight += 30 * weights.count(_BEFORE_LETTER)
        if numbers := weights.count(_AFTER_SPACE):
            weight += 27 * numbers + 24 * weights.count(_AFTER_SPACES)
    if count >= 32 and weight > 8 * count and _is_encoded(sample, count):
        weight = _DENSE * count
    return weight if count == size else weight * size // count


_INVENTORY_WEIGHTS: Final = weight_table([
    (range(0x80), 16), (string.ascii_lowercase.encode(), 5), (string.ascii_uppercase.encode(), 11),
    (string.digits.encode(), 14), (b" \t\r", 1), (b"\n", 18), (range(0xC0, 0xE0), 10), (b"\xe0\xe1", 18),
    (b"\xe2", 16), (range(0xE3, 0xF0), 26), (range(0xF0, 0x100), 31),
])  # fmt: skip


def inventory_weight(text: str) -> int:
    """The weight that a unit's cost comes from. Saved plans are bound to those costs, so it must never change."""
    picked = _stretches(text) if len(text) > _SAMPLE else text
    sample, count = picked.encode(), len(picked)
    weight = adler32(sample.translate(_INVENTORY_WEIGHTS), 0) & 0xFFFF
    if count >= 32 and weight > 8 * count and _is_encoded(sample, count):
        weight = _DENSE * count
    return weight * len(text) // count if text else 0


def _stretches(text: str) -> str:
    """Single characters at a fixed step would fall in with the columns of a log. Whole stretches cannot."""
    return "".join(_cutter((len(text) - _STRETCH) // (_STRETCHES - 1))(text))


@lru_cache(maxsize=2048)
def _cutter(step: int) -> Callable[[str], tuple[str, ...]]:
    return itemgetter(*[slice(start, start + _STRETCH) for start in range(0, step * _STRETCHES, step)])


def _is_encoded(sample: bytes, characters: int) -> bool:
    return len(sample.translate(None, _ENCODED)) * 12 < characters
