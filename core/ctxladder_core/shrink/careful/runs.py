"""Parts a text into the runs of lines that can be read on their own, and finds the names in it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ctxladder_core.shrink.stand_ins import GAP, is_error_line, last_error_lines

MOST_CHARS = 120_000
"""Of a longer text, only this much of its head and tail is looked at, and the last errors between them."""
_BLOCK = 7, 20
"""The least and the most lines of a run of code."""
_PARAGRAPH = 2, 10
_LOG = 4
_LONGEST_LINE = 320
_LINE_PART = re.compile(r".{1,400}(?:\n|\Z)|.{40,320}(?:[.?!;] |。)|.{40,320} |.{1,320}")
"""A long line is parted after a sentence if it can be, or else after a word."""
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[()][0-9A-B]|[@-_=>]?)")
_ESCAPE = re.compile(r'\\[nt"\\]')
_ESCAPED = {"\\n": "\n", "\\t": "\t", '\\"': '"', "\\\\": "\\"}
_NUMBERED = re.compile(r" *(\d+)(?:[→\t]|$)")
_WORD = re.compile(r"[A-Za-z_][\w./-]{3,120}\w", re.ASCII)
_DECLARATION = re.compile(
    r"(?:def|class|func|fn|function|type|interface|struct|enum|trait) (?:\([^()\n]*\) )?(\w{4,80})"
    r"(?= ?[({:<=\[]| struct| interface| extends)"
)
_INTRODUCES = re.compile(r":\**\s*$|^#{1,6} |^\*\*[^*]+\*\*\s*$")
_MARKS = str.maketrans("", "", "0123456789{}[]()<>=;:_/\\|$&%@~^+\t")
_PLAIN = 0.9
"""The least share of a sentence that is not digits, brackets and operators."""
_DENSE_SCRIPT = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{4}")


def lines_in(text: str) -> list[str]:
    """The lines of `text`, each with its end. Joined, they are the text again, unless it is very long."""
    if len(text) > MOST_CHARS:
        half = MOST_CHARS // 2
        errors = (f"{line}\n{GAP}" for line in last_error_lines(text[half:-half]))
        text = "\n".join([text[:half], GAP, *errors, text[-half:]])
    lines = [f"{line}\n" for line in text.strip("\n").split("\n")] if text.strip() else []
    if max(map(len, lines), default=0) <= _LONGEST_LINE:
        return lines
    return [part for line in lines for part in (_LINE_PART.findall(line) if len(line) > _LONGEST_LINE else (line,))]


def as_shown(output: str) -> str:
    """Output as a person would see it: no colour codes, no overwritten progress, and a quoted file in its lines."""
    if "\x1b" in output:
        output = _TERMINAL_CODE.sub("", output)
    if "\r" in output:
        output = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))
    if "\\n" in output and len(output) <= 8 * MOST_CHARS:
        output = "\n".join(map(_unquoted, output.split("\n")))
    return output


def _unquoted(line: str) -> str:
    is_quoted_text = len(line) > 2 * _LONGEST_LINE and line.count("\\n") > 4 and '":' in line
    return _ESCAPE.sub(lambda escape: _ESCAPED[escape[0]], line) if is_quoted_text else line


def without_numbers(lines: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """The lines of a numbered listing, with their indentation; and apart, their numbers. Else, the lines and ()."""
    if not any(map(_NUMBERED.match, lines[:4])):
        return lines, ()
    matches = list(map(_NUMBERED.match, lines))
    numbers = [match[1] if match else "" for match in matches]
    if numbers.count("") * 2 > len(lines):
        return lines, ()
    return [line[match.end() :] if match else line for line, match in zip(lines, matches, strict=True)], numbers


def paragraphs(lines: Sequence[str]) -> list[range]:
    return _runs(lines, *_PARAGRAPH)


def blocks(lines: Sequence[str]) -> list[range]:
    return _runs(lines, *_BLOCK)


def _runs(lines: Sequence[str], least: int, most: int) -> list[range]:
    """Each ends at a blank line once it has `least`; or, at about `most`, before one that is more than a bracket.

    A heading, or what ends in a colon, stays with what it introduces. A quoted block is parted only if it is long.
    """
    starts, is_quoted = [0], False
    for end in range(1, len(lines)):
        is_quoted ^= lines[end - 1].lstrip().startswith("```")
        is_break = lines[end - 1].isspace() and not is_quoted and not _INTRODUCES.search(lines[end - 2])
        if end - starts[-1] >= (least if is_break else most) and len(lines[end].strip()) > 3:
            starts.append(end)
    if len(starts) > 1 and len(lines) - starts[-1] < least - 1:
        starts.pop()
    return [range(*ends) for ends in pairwise([*starts, len(lines)])] if lines else []


def log_runs(lines: Sequence[str]) -> list[range]:
    """A short output is one. Else each error starts one; so do the last few lines, and each part of a long one."""
    starts, chars, tail = [0], 0, len(lines) - _LOG
    for end in range(1, len(lines)):
        chars += len(lines[end - 1])
        is_due = end - starts[-1] >= _LOG or (is_error_line(lines[end]) and not is_error_line(lines[starts[-1]]))
        is_long = chars > 2 * _LONGEST_LINE or not lines[end - 1].endswith("\n")
        if is_long or (tail >= _LOG and (end == tail or (is_due and end < tail))):
            starts.append(end)
            chars = 0
    return [range(*ends) for ends in pairwise([*starts, len(lines)])] if lines else []


def is_prose(text: str) -> bool:
    """Whether a text reads as sentences, and not as code, a table or a log."""
    if len(text.translate(_MARKS)) < _PLAIN * len(text):
        return False
    words = len(text.split())
    return (words >= 4 and len(text) < 12 * words) or _DENSE_SCRIPT.search(text) is not None


def declared_in(lines: Sequence[str]) -> list[str]:
    """The functions and types that code declares."""
    return list(dict.fromkeys(_DECLARATION.findall("".join(lines))))


def names_in(text: str) -> set[str]:
    """The words that are paths or compound identifiers."""
    return {
        word
        for word in set(_WORD.findall(text))
        if "_" in word or "." in word or "/" in word or not (word[1:].islower() or word.isupper())
    }
