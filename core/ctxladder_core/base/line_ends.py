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
    """The text itself, unless `without_line_ends` would give it back exactly.

    What is no JSON object is code, whose strings are its own. Only a patch that it passes on is opened.
    """
    if "\\n" not in text or _OPENING.search(text):
        return text
    start = '"' if text.startswith("{") else '"*** Begin Patch'
    return _LITERAL.sub(lambda literal: _in_lines(literal[0]) if literal[0].startswith(start) else literal[0], text)


def without_line_ends(text: str) -> str:
    parts, done = [], 0
    while opening := _OPENING.search(text, done):
        end = opening.end()
        for _ in range(int(opening[1])):
            if not (end := text.find("\n", end) + 1):
                return text  # It only looks like ours.
        parts += [text[done : opening.start()], msgspec.json.encode(text[opening.end() : end - 1]).decode()]
        done = end
    return "".join([*parts, text[done:]])


def _in_lines(literal: str) -> str:
    """One that is escaped in an unusual way stays as it is."""
    try:
        value = msgspec.json.decode(literal) if "\\n" in literal else ""
        is_usual = "\n" in value and msgspec.json.encode(value).decode() == literal
    except (msgspec.DecodeError, UnicodeError):
        return literal
    return f"<<{value.count(chr(10)) + 1} lines\n{value}\n" if is_usual else literal
