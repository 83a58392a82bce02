"""Every text of a session: in its records, in its side files and in the store; and what `recall` and `reveal` print.

A model may run `recall` unasked, and never `reveal`.

A client may keep a long result in a file beside the session, and sweep that file away after some weeks.
"""

import io
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from ctxladder_core.agents.kit.tools import parse_arguments, toolbox_of
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import reporting_reads
from ctxladder_core.base.line_ends import with_line_ends, without_line_ends
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.masks import KnownSecrets, mask_ids_in, unmasked
from ctxladder_core.base.progress import Progress, reporting
from ctxladder_core.base.shells import command_line
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import (
    CALL,
    IMAGE,
    OPAQUE,
    OWN_TEXT,
    PROMPT,
    RESULT,
    Entry,
    Kind,
    OutsideSpan,
    digest,
)
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.shrink.stand_ins import RECALL, REF_LENGTH
from ctxladder_core.store.folder import ExportFolder, checked_lines, exports_in, is_heading, transcript_of
from ctxladder_core.store.formats import (
    NOWHERE,
    Contents,
    Index,
    combined,
    read_index,
    teach,
    values_of,
)
from ctxladder_core.store.texts import Store, StoredPast, every_entry
from ctxladder_core.usecases.chronicle import Chronicle, stamp_at
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.project import Project

SCANNED_CHARS = 4_000_000
"""About a million tokens, which is all of nearly every session."""


_LABEL_CHARS = 70
_NOTICE = re.compile(
    rf"{re.escape(OWN_TEXT)} (?:cut|cleared|folded|dropped) [^\n]{{0,200}}?{RECALL}(\w{{{REF_LENGTH}}})"
)

Lines = Iterator[tuple[int, bytes]]
"""Each line of a text with its number, which is the same whether or not the text is masked."""


class Origin(Struct, frozen=True):
    session: Conversation
    turn: int | None
    stamp: str
    kind: Kind | None
    call: tuple[str, str] | None
    """The tool and the input of the call that it belongs to."""
    command: str
    entry: int | None = None
    """Its number, if it is in the session itself."""

    def what(self, mask: Callable[[str], str]) -> str:
        """A few words for it. They are cut from the call, so that is masked first."""
        if not (self.call and self.kind in (CALL, RESULT)):
            return self.kind.value if self.kind else "removed text"
        tool, text = self.call[0], mask(self.call[1])
        _, subject = toolbox_of(self.session.provider).describe(tool, parse_arguments(text) or text)
        return f"{self.kind} of {clip(f'{tool} {subject}', _LABEL_CHARS)}"


Describe = Callable[[], Origin]
Text = tuple[str, Kind, str, float, Describe]
"""A text, its kind, its call's command if it has one, and how late it is in its session, from 0 to 1. Last comes where
it is from, which few texts are ever asked."""


def session_texts(
    session: Conversation, past: StoredPast, show: Callable[[], list[str]], progress: Progress
) -> Iterator[Text]:
    """`show` gives the command that prints one of its entries, without the entry's number.

    What only stands for a text in the store is left out.
    """

    def origin(entry: Entry, call: Entry | None) -> Origin:
        turn, command = chronicle.turn_of(entry), command_line([*show(), str(entry.number)])
        return Origin(
            session, turn or None, chronicle.stamp_of(entry), entry.kind, _made(session, call), command, entry.number
        )

    calls: dict[str, Entry] = {}
    wholes, chronicle = whole_results(session), Chronicle(session, past)
    stored = {path.stem[:REF_LENGTH] for path in past.texts}
    for place, entry in enumerate(reporting(entries := every_entry(session.uncompacted()), progress)):
        if entry.picture or entry.sealed:
            continue
        if entry.kind is CALL:
            calls[entry.call_id] = entry
        call, text = calls.get(entry.call_id), session.read(wholes.get(entry.number, entry))
        if stored and (notice := _NOTICE.match(text)) and notice[1] in stored:
            continue
        text, subject = _unescaped(text) if entry is call else text, call.subject if call else ""
        yield text, entry.kind, subject, place / len(entries), partial(origin, entry, call)


def stored_texts(session: Conversation, past: StoredPast, seen: set[str], progress: Progress) -> Iterator[Text]:
    """`seen` has the hashes of the texts that have been gone through, and gains these."""
    for path in past.indexes:
        index = read_index(path)
        is_all_there_is = path.stem == session.id and not every_entry(session)
        for contents in filter(None, (index.kept if is_all_there_is else None, *index.texts)):
            if contents.sha256 not in seen:
                seen.add(contents.sha256)
                pieces = ExportFolder(path.parent).pieces(contents)
                yield from _entries(session, contents, pieces, index, progress)
    for path in past.texts:
        if path.stem not in seen:
            seen.add(path.stem)
            yield from _unindexed(session, path)


def _entries(
    session: Conversation, contents: Contents, pieces: Iterable[bytes], index: Index, progress: Progress
) -> Iterator[Text]:
    def origin(at: int, call: tuple[str, str] | None, line: int, text: str) -> Origin:
        place = contents.places[at]
        turn = 0 if place == NOWHERE else bisect_right(index.prompts, place)
        asked = (each for each in session.entries if each.kind is CALL and each.call_id == contents.call_ids[at])
        command = _recall(contents.sha256, line, text, is_alone=len(contents.sizes) == 1)
        call = call or _made(session, next(asked, None))
        return Origin(session, turn or None, stamp_at(index.clock, place), contents.kinds[at], call, command)

    calls: dict[str, tuple[str, str]] = {}
    line, last = 1, max(1, *contents.places, *(each.place for each in index.history[-3:]))
    for piece, at in zip(pieces, reporting(range(len(contents.sizes)), progress), strict=True):
        kind, call_id = contents.kinds[at], contents.call_ids[at]
        if kind is not IMAGE and not contents.sealed[at]:
            text = contents.body(piece, at).decode(errors="replace")
            call = calls.pop(call_id, None)
            if kind is CALL:
                call = calls[call_id] = contents.tools[at], text
            shown = contents.shown(piece).decode(errors="replace") if at in contents.in_lines else text
            where, lateness = partial(origin, at, call, line + 1, shown), max(0, contents.places[at]) / last
            yield _unescaped(text) if kind is CALL else text, kind, call[1] if call else "", lateness, where
        line += piece.count(b"\n")


def _unindexed(session: Conversation, path: Path) -> Iterator[Text]:
    """A text of the first release, whose entries only their headings tell apart."""
    for kind, line, text in transcript_of(checked_lines(path)):
        where = partial(Origin, session, None, "", kind, None, _recall(path.stem, line, text, is_alone=kind is None))
        if kind is not IMAGE:
            yield _unescaped(text) if kind is CALL else text, kind or RESULT, "", 0, where


def _made(session: Conversation, call: Entry | None) -> tuple[str, str] | None:
    return (call.tool, session.read(call)) if call else None


def _recall(sha256: str, line: int, text: str, is_alone: bool) -> str:
    last = line + text.count("\n")
    return RECALL + sha256[:REF_LENGTH] + ("" if is_alone else f" --lines {line}:{last}")


def _unescaped(text: str) -> str:
    """A call's input as it was meant: JSON escapes its quotes and line ends, and may escape any letter."""
    if "\\" in text and (arguments := parse_arguments(text)):
        with suppress(RecursionError):
            return "\n".join(_fields("", arguments))
    return text


def _fields(name: str, value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            yield from _fields(key, child)
    else:
        yield f"{name}: {value}"


def is_text(entry: Entry) -> bool:
    return not (entry.picture or entry.sealed or entry.kind is OPAQUE)


def likely_sources(conversation: Conversation) -> Iterator[Entry]:
    """What is scanned for secrets before any text is shown, so that a value is known where it is merely repeated.

    That is every prompt, and as many of the latest entries as `SCANNED_CHARS` allows.
    """
    room = SCANNED_CHARS
    for entry in reversed(every_entry(conversation)):
        if entry.kind is PROMPT:
            yield entry
        elif entry.chars <= room and is_text(entry):
            room -= entry.chars
            yield entry


class _SideFile(OutsideSpan, frozen=True, gc=False):
    path: str

    def read(self) -> str:
        with reporting_reads(Path(self.path)):
            return Path(self.path).read_bytes().decode(errors="replace")


def whole_results(conversation: Conversation) -> dict[int, Entry]:
    """Each result that is only a preview, with its side file as its body, by number."""
    wholes = {}
    for entry in conversation.entries if conversation.side_files else ():
        if name := conversation.side_files.get(entry.number):
            with suppress(OSError):  # It has been swept, and the preview is all there is.
                size, span = Path(name).stat().st_size, _SideFile(entry.span.line, name)
                wholes[entry.number] = structs.replace(entry, span=span, chars=size, digest=digest(name), text=None)
    return wholes


def recalled(reference: str, machine: Machine, first: int = 1, *, mask: bool = False) -> Lines:
    """A text from line `first` on. It is masked if any export that holds it is, or with `mask`."""
    lines, holders = _open(reference, machine)
    record = combined(export.masks for export in holders)
    numbered: Lines = enumerate(lines, 1)
    if mask or (record and record.is_masked):
        teach(known := KnownSecrets(), record)
        if not record:
            _learn(holders, known)
        numbered = _masked(numbered, known, first)
    return (each for each in numbered if each[0] >= first)


def revealed(reference: str, machine: Machine, first: int = 1) -> Lines:
    """A text with its secrets, also those that an earlier export had masked in it. Or the secret behind one mask."""
    store, (mask_id, *_) = Store.on(machine), mask_ids_in(reference) or [reference.strip().lower()]
    latest_first = sorted(exports_in(store.folder), key=ExportFolder.created_at, reverse=True)
    # A rule file may have changed between two exports of one session, so that one id has several values.
    if secrets := dict.fromkeys(filter(None, (values_of(export.masks).get(mask_id) for export in latest_first))):
        return numbered_lines("".join(f"{secret}\n" for secret in secrets), first)
    lines, holders = _open(reference, machine)
    values = values_of(combined(export.masks for export in holders))
    wanted = (each for each in enumerate(lines, 1) if each[0] >= first)
    return ((number, unmasked(line.decode(), values).encode()) for number, line in wanted) if values else wanted


def numbered_lines(text: str, first: int = 1) -> Lines:
    return (each for each in enumerate(io.BytesIO(text.encode()), 1) if each[0] >= first)


def _open(reference: str, machine: Machine) -> tuple[Iterator[bytes], list[ExportFolder]]:
    with SessionIndex(machine) as index:
        return Store.on(machine).open(reference, Project(index).holds)


def _learn(exports: Iterable[ExportFolder], known: KnownSecrets) -> None:
    """With no record of their secrets, only the rest of their texts can show that a repeated value is one."""
    room = SCANNED_CHARS
    for path in dict.fromkeys(path for export in exports for path in export.texts()):
        with suppress(InputError):
            for _, _, body in transcript_of(checked_lines(path)):
                known.learn(without_line_ends(body))
                if (room := room - len(body)) < 0:
                    return


def _masked(lines: Lines, known: KnownSecrets, first: int) -> Lines:
    """An entry is masked whole, since a private key has many lines. One that ends before `first` is passed over."""
    for entry in _lines_by_entry(lines):
        if entry[-1][0] >= first:
            text = _masked_as_it_was(b"".join(line for _, line in entry).decode(), known)
            yield from enumerate(io.BytesIO(text.encode()), entry[0][0])


def _masked_as_it_was(text: str, known: KnownSecrets) -> str:
    """In a call that is stored in lines, a value has lost the quotes that show it to be a secret."""
    exact = without_line_ends(text)
    if exact != text and with_line_ends(exact) == text and (masked := known.mask(exact)) != exact:
        shown = with_line_ends(masked)
        text = shown + "\n" * (text.count("\n") - shown.count("\n"))
    return known.mask(text)


def _lines_by_entry(lines: Iterable[tuple[int, bytes]]) -> Iterator[list[tuple[int, bytes]]]:
    """The lines of each entry, and each heading by itself."""
    entry: list[tuple[int, bytes]] = []
    for numbered in lines:
        if is_heading(numbered[1]):
            yield from filter(None, (entry, [numbered]))
            entry = []
        else:
            entry.append(numbered)
    yield from filter(None, [entry])
