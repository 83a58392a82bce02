"""The quoted texts in a call's input, such as an edit or a patch, in their own lines; and the exact way back.

{"file_path":"a.py","content":<<2 lines
def one():
    return 1
}
"""

import re

import msgspec

_LITERAL = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_OPENING = re.compile(r"<<(\d{1,9}) lines\n")


def with_line_ends(text: str) -> str:
    """The text itself, unless `without_line_ends` would give it back exactly."""
    if "\\n" not in text or _OPENING.search(text):
        return text
    return _LITERAL.sub(_in_lines, text)


def without_line_ends(text: str) -> str:
    parts, done = [], 0
    while opening := _OPENING.search(text, done):
        end = opening.end()
        for _ in range(int(opening[1])):
            end = text.index("\n", end) + 1
        parts += [text[done : opening.start()], msgspec.json.encode(text[opening.end() : end - 1]).decode()]
        done = end
    return "".join([*parts, text[done:]])


def _in_lines(literal: re.Match[str]) -> str:
    """One that is escaped in an unusual way stays as it is."""
    try:
        value = msgspec.json.decode(literal[0]) if "\\n" in literal[0] else ""
        is_usual = "\n" in value and msgspec.json.encode(value).decode() == literal[0]
    except (msgspec.DecodeError, UnicodeError):
        return literal[0]
    return f"<<{value.count(chr(10)) + 1} lines\n{value}\n" if is_usual else literal[0]
