"""The texts that stand in for removed content, as notices and excerpts, and what their references bring back.

A reference is the start of the SHA-256 of what was removed. A ladder must not read all that it removes, so
it writes a pending reference of the same length and of the greatest weight, and export fills it in.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.base.line_ends import with_line_ends
from ctxladder_core.base.text import counted
from ctxladder_core.conversation.entry import CALL, IMAGE, NOTE, OWN_MARKER, OWN_TEXT, RESULT, Entry, digest
from ctxladder_core.conversation.weight import weigh
from ctxladder_core.tokens.meter import Meter

ReadBody = Callable[[Entry], str]

REF_LENGTH: Final = 12
RECALL: Final = "ctxladder recall "
_PENDING: Final = RECALL + "0a" * (REF_LENGTH // 2)


class Wording(Struct, frozen=True):
    """Words our notices. Each says what stood there, how large it was, and how to get it back."""

    recall: bool = True
    """Whether removed content is stored."""

    def notice(self, what: str) -> str:
        return f"{OWN_TEXT} {what}. Full text: {_PENDING}]" if self.recall else f"{OWN_TEXT} {what}; not stored]"

    def placeholder(self, entry: Entry, verb: str, tool: str = "") -> str:
        """The notice for one entry. `tool` is the one that a result came from."""
        original = originals(entry)[0]
        if picture := original.picture:
            if picture.pages:
                return self.notice(f"{verb} a PDF, {counted(picture.pages, 'page')}")
            size = f"{picture.width}x{picture.height}" if picture.width else counted(original.chars, "character")
            return self.notice(f"{verb} an image, {size}")
        noun = f"{tool or 'tool'} output" if original.kind is RESULT else _NOUNS.get(original.kind, original.kind)
        return self.notice(f"{verb} this {noun}, {original.chars:,} characters")

    def shortest_marker(self, what: str) -> str:
        return f"{OWN_MARKER} {what}: {_PENDING}]" if self.recall else f"{OWN_MARKER} {what}]"

    def marker(self, what: str, chars: int) -> str:
        text = f"{OWN_MARKER} {what} here ({chars:,} characters) to fit the context window."
        if not self.recall:
            return f"{text} They were not stored.]"
        return f"{text} Read them with: {_PENDING} (add --grep PATTERN or --lines FROM:TO for a part)]"


_NOUNS = {CALL: "tool input", NOTE: "client note"}


def originals(entry: Entry) -> tuple[Entry, ...]:
    return entry.stands_for or (entry,)


def all_originals(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    found: list[Entry] = []
    for entry in entries:
        if entry.stands_for:
            found += entry.stands_for
        else:
            found.append(entry)
    return tuple(found)


def stand_in(entry: Entry, text: str) -> Entry:
    """`entry` with `text` as its body. Its role, its call id and its error flag stay."""
    return replace(
        entry, kind=NOTE if entry.kind is IMAGE else entry.kind, text=text, chars=len(text), weight=weigh(text),
        digest=digest(text), freeform=entry.kind is CALL, sealed=False, picture=None, stands_for=originals(entry),
    )  # fmt: skip


def quotable(entry: Entry, read: ReadBody) -> str:
    """The text that an excerpt may draw on. What was removed from an entry before, as by a plan, stays removed."""
    if entry.picture or entry.sealed:
        return ""
    # The first line of a stand-in is its notice.
    return read(entry).partition("\n")[2] if entry.stands_for else read(entry)


def removed_text(entries: Sequence[Entry], read: ReadBody, in_lines: set[int] | None = None) -> Iterator[str]:
    """What a reference brings back, in pieces: one entry's exact body, or a transcript of several.

    There, what a call quotes stands in its own lines, and `in_lines` gains the position of each such call.
    """
    if len(entries) == 1:
        yield read(entries[0])
        return
    for at, entry in enumerate(entries):
        remark = f" {entry.tool}" if entry.tool else " (failed)" if entry.failed else ""
        body = read(entry)
        text = with_line_ends(body) if entry.kind is CALL else body
        if in_lines is not None and text != body:
            in_lines.add(at)
        yield "".join(("===== ", entry.kind, remark, " =====\n", text, "\n"))


def reference_to(entries: Sequence[Entry], read: ReadBody) -> str:
    digest = hashlib.sha256()
    for piece in removed_text(entries, read):
        digest.update(piece.encode())
    return digest.hexdigest()[:REF_LENGTH]


def with_reference(text: str, reference: str) -> str:
    """Fill in a stand-in's pending reference. Our notice comes first, so no quoted text is touched."""
    return text.replace(_PENDING, RECALL + reference[:REF_LENGTH], 1)


GAP = "…"
LINE_WEIGHT = weigh("\n")
GAP_WEIGHT = weigh(f"{GAP}\n")

_ERROR_HINT = re.compile("rror|ERROR|FA[IT]|Traceback|fa[it]|panic|Exception|E   |undefined|No such|not found")
_ERROR_LINE = re.compile(
    r"\b(?:ERROR|FAIL(?:ED|URE)?|FATAL|Traceback)\b|\b(?:[Ee]rror|fatal|panic)(?:\[\w+\])?:|"
    r"[a-z](?:Error|Exception):|\b[1-9]\d* (?:failed|errors?)\b|^E {3}|\bundefined: |No such file|not found$"
)

_LONGEST_LINE = 400
_LINE_PIECE = re.compile(
    rf"\S.{{0,{_LONGEST_LINE}}}$|\S.{{40,{_LONGEST_LINE}}}(?:[.,;](?= )|\s)|\S.{{0,{_LONGEST_LINE}}}"
)
_MOST_ERROR_LINES = 200


def is_error_line(line: str) -> bool:
    """The hint is several times quicker than the pattern, and few lines pass it."""
    return bool(_ERROR_HINT.search(line) and _ERROR_LINE.search(line))


def last_error_lines(text: str) -> list[str]:
    """A few of the last error lines, found at the speed of a plain search."""
    places = (place for word in ("rror", "ERROR", "FAIL", "fatal", "panic") if (place := text.rfind(word)) >= 0)
    starts = sorted({text.rfind("\n", 0, place) + 1 for place in places})
    return [line for start in starts if is_error_line(line := text[start : start + 160].partition("\n")[0])]


def lines_of(entry: Entry, text: str) -> list[str]:
    """The lines of an entry's text. In the JSON input of a call, line ends are escaped."""
    return split_lines(_unescaped(text) if entry.kind is CALL and not entry.freeform else text)


def split_lines(text: str) -> list[str]:
    """The lines of `text`. A long one comes in pieces, at its escaped line ends if it quotes a whole file."""
    lines = text.split("\n")
    if max(map(len, lines)) <= _LONGEST_LINE:
        return lines
    pieces = []
    for line in lines:
        if len(line) <= _LONGEST_LINE:
            pieces.append(line)
            continue
        for part in _unescaped(line).split("\n") if line.count("\\n") > 2 else (line,):
            pieces += _LINE_PIECE.findall(part)
    return pieces


def _unescaped(text: str) -> str:
    parts = (
        part.replace('","', '",\n"')
        .replace('":"', '":\n"')
        .replace("\\n", "\n")
        .replace("\\t", "\t")
        .replace('\\"', '"')
        for part in text.split("\\\\")
    )
    return "\\".join(parts)


def joined(lines: Sequence[str], kept: Collection[int]) -> Iterator[str]:
    """The kept lines, with a mark wherever more than blank lines are missing."""
    previous = -1
    for index in (*sorted(kept), len(lines)):
        if any(lines[skipped].strip() for skipped in range(previous + 1, index)):
            yield GAP
        if index < len(lines):
            yield lines[index]
        previous = index


def cut_to(entry: Entry, notice: str, tokens: int, meter: Meter, read: ReadBody) -> Entry:
    """Return a stand-in of at most `tokens`, or the notice alone if even that is larger.

    It takes the first and last lines, the errors from the last on, and then more of head and tail.
    """
    lines = lines_of(entry, quotable(entry, read))
    room = meter.weight_within(tokens, entry.kind) - weigh(notice) - GAP_WEIGHT
    chosen = _choose(lines, _by_importance(lines), room) if any(lines) else []
    while True:
        cut = stand_in(entry, "\n".join([notice, *joined(lines, chosen)]) if chosen else notice)
        cost = meter.cost(cut)
        if cost <= tokens or not chosen:
            return cut
        # A long text is weighed by a sample, so the whole may differ a little from the sum of its lines.
        del chosen[min(len(chosen) - 1, len(chosen) * tokens // cost) :]


def _by_importance(lines: Sequence[str]) -> Iterator[int]:
    last = len(lines) - 1
    ends = (index for step in range(len(lines) // 2 + 1) for index in (step, last - step) if lines)
    yield from islice(ends, 4)
    errors = (index for index in range(last, -1, -1) if is_error_line(lines[index]))
    yield from islice(errors, _MOST_ERROR_LINES)
    yield from ends


def _choose(lines: Sequence[str], order: Iterable[int], room: int) -> list[int]:
    chosen: dict[int, None] = {}
    misses = 0
    for index in order:
        if index in chosen:
            continue
        alone = index - 1 not in chosen and index + 1 not in chosen
        weight = weigh(lines[index]) + LINE_WEIGHT + GAP_WEIGHT * alone
        if weight <= room:
            chosen[index] = None
            room -= weight
        elif (misses := misses + 1) > 8:
            break
    return list(chosen)
