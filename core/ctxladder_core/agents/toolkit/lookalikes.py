"""Makes a text that weighs what another does, and says nothing.

Of each line there remain how many characters of each class it had, and how many numbers began after a space or ended
before a letter. That is all that a token estimate uses.
"""

import string

from ctxladder_core.conversation.weight import CLASSES

_CHUNK = 1 << 16
_ASCII = {
    string.ascii_lowercase: "x", string.ascii_uppercase: "X", string.digits: "0", "+/=": "=", "\n": "\n", '"\\': '"',
}  # fmt: skip
_WITHOUT_PAIRED = str.maketrans("", "", "x0 ")
_SCRIPTS = "éαяשก→あ字한🙂"


class _StandIns(dict[int, str]):
    """A translation table from each character to the stand-in of its class, of the same weight and size."""

    def __missing__(self, code: int) -> str:
        self[code] = _stand_in(chr(code))
        return self[code]


def _stand_in(character: str) -> str:
    if known := next((sign for members, sign in _ASCII.items() if character in members), None):
        return known
    if character.isspace():
        return " "
    if character.isascii():
        return "\x01" if character < " " else "."
    if "\ud800" <= character <= "\udfff":
        return "\ud83d"
    members = next(members for members, _ in CLASSES.values() if character.encode()[0] in members)
    return next((sign for sign in _SCRIPTS if sign.encode()[0] in members), "→")


_STAND_INS = _StandIns()


def lookalike(text: str, salt: bytes) -> str:
    """Each byte of `salt` changes one letter, so that different texts get different lookalikes."""
    chunks = []
    for start in range(0, len(text), _CHUNK):
        chunk = "\n".join(map(_shuffled, text[start : start + _CHUNK].translate(_STAND_INS).split("\n")))
        letters = min(len(salt), chunk.count("x"))
        for byte in salt[:letters]:
            chunk = chunk.replace("x", "bcdfghjklmnpqrst"[byte % 16], 1)
        chunks.append(chunk)
        salt = salt[letters:]
    return "".join(chunks)


def _shuffled(line: str) -> str:
    """Sort a line, so that not even the lengths of its words remain. Its ends may border on a kept phrase."""
    if len(line) <= 3:
        return line
    end = -3 if line.endswith(" 0") else -1
    inner = line[1:end]
    spaced, indented, lettered = inner.count(" 0"), inner.count("  0"), inner.count("0x")
    numbers = [
        " " * ((place < spaced) + (place < indented)) + ("0x" if place < lettered else "0")
        for place in range(max(spaced, lettered))
    ]
    rest = inner.replace(" ", "", spaced + indented).replace("0", "", len(numbers)).replace("x", "", lettered)
    # In this order, hardly any new pair forms.
    letters, digits, spaces = (sign * rest.count(sign) for sign in "x0 ")
    others = sorted(rest.translate(_WITHOUT_PAIRED))
    return "".join([line[0], letters, digits, *numbers, spaces, *others, line[end:]])
