"""The weight of a text: its size as tokenizers see it, before any one model's rate is applied.

Tokenizers merge lower-case letters and spaces into long tokens, and do far worse on digits, capitals,
punctuation and other scripts. So each character is weighed by its class. The weights are rounded from a
regression of real sessions' usage figures on class counts.
"""

import string
from typing import Final
from zlib import adler32

UNIT: Final = 20
"""The weight of one token, at a rate of 1."""

_STRETCHES: Final = 16
_STRETCH: Final = 128
_SAMPLE: Final = _STRETCHES * _STRETCH
_DENSE: Final = 16
"""The weight of a character of hex or base64, in which a tokenizer finds no words."""


def _byte_weights() -> bytes:
    weights = bytearray([16] * 0x80 + [0] * 0x40)  # Punctuation; then the bytes that continue a character.
    weights += bytes([10] * 0x20)  # Accented Latin, Greek, Cyrillic, Hebrew, Arabic.
    weights += bytes([18, 18, 16] + [26] * 13)  # Indic and symbols; then Chinese, Japanese and Korean.
    weights += bytes([31] * 0x10)  # Emoji.
    for characters, weight in (
        (string.ascii_lowercase, 5), (string.ascii_uppercase, 11), (string.digits, 14), (" \t\r", 1), ("\n", 18),
    ):  # fmt: skip
        for byte in characters.encode():
            weights[byte] = weight
    return bytes(weights)


_WEIGHTS: Final = _byte_weights()
_ENCODED: Final = (string.ascii_letters + string.digits + "+/=").encode()


def weigh(text: str) -> int:
    """Return the weight of `text`. A long text is weighed by evenly spread stretches of it."""
    size = len(text)
    if size <= _SAMPLE:
        sample, count = text.encode(), size
    else:
        # Single characters at a fixed step would fall in with the columns of a log. Whole stretches cannot.
        step = (size - _STRETCH) // (_STRETCHES - 1)
        picked = "".join([text[start : start + _STRETCH] for start in range(0, step * _STRETCHES, step)])
        sample, count = picked.encode(), len(picked)
    # The low half of an Adler-32 is the sum of the bytes, at the speed of C. A sample cannot overflow it.
    weight = adler32(sample.translate(_WEIGHTS), 0) & 0xFFFF
    if count >= 32 and weight > 8 * count and len(sample.translate(None, _ENCODED)) * 12 < count:
        weight = _DENSE * count
    return weight if count == size else weight * size // count
