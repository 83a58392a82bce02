"""Turns the first so many pieces of the order into a history, and counts its tokens exactly.

An item with no piece among them is dropped. A call that is not kept whole is folded into a ledger, along with
its neighbours and the short remarks between them. Any other entry that is not kept whole is cut to its pieces.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from msgspec import Struct, field

from ctxladder_core.base.paths import is_absolute, parts_of
from ctxladder_core.base.text import counted
from ctxladder_core.conversation.entry import CALL, REPLY, RESULT, Entry, written
from ctxladder_core.conversation.mending import ledger_call
from ctxladder_core.shrink.careful.dialogue import SHORT_CHARS
from ctxladder_core.shrink.careful.items import Item, Items, Passage, Piece, Voice
from ctxladder_core.shrink.careful.passages import Passages
from ctxladder_core.shrink.careful.runs import declared_in
from ctxladder_core.shrink.ladder import Draft
from ctxladder_core.shrink.stand_ins import GAP, Wording, all_originals, stand_in

Kept = Mapping[Passage, Collection[int]]
"""The lines that stay of each passage."""


class Line(NamedTuple):
    """A heading of a ledger, with the text below it."""

    verb: str
    subject: str = ""
    text: str = ""
    is_edit: bool = False


def excerpt(passage: Passage, kept: Collection[int]) -> str:
    """The kept lines as they are. Each gap has a mark, with the number of the next line if the tool gave it."""
    lines, previous = passage.lines, -1
    parts: list[str] = []
    for number in (*sorted(kept), len(lines)):
        if number > previous + 1:
            skipped = lines[previous + 1 : min(number, previous + 4)]
            if len(skipped) < 3 and all(len(line.strip()) <= 2 for line in skipped):
                parts += skipped  # A blank line or a closing bracket costs no more than the mark would.
            else:
                while parts and parts[-1].isspace():
                    parts.pop()
                place = "".join(passage.numbers[number : number + 1])
                parts.append(f"{GAP} line {place}:\n" if place else f"{GAP}\n")
        elif number == 0 and passage.numbers and passage.numbers[0] not in ("", "1"):
            parts.append(f"{GAP} line {passage.numbers[0]}:\n")
        parts += lines[number : number + 1]
        previous = number
    return "".join(parts).rstrip()


def exchange_lines(passages: Sequence[Passage], kept: Kept, outline: str) -> Iterator[Line]:
    """What a ledger says of one call. The last passage is its result."""
    *inputs, result = passages
    text = ""
    for passage in inputs:
        text = excerpt(passage, kept[passage]) if passage in kept else ""
        is_cut_short = passage.voice is Voice.INPUT and passage.lines and passage.subject and not text
        verb = f"({result.verb}) {passage.verb}" if result.verb else passage.verb
        yield Line(
            verb, f"{passage.subject} {GAP}" if is_cut_short else passage.subject, text, passage.voice is Voice.WRITTEN
        )
    if result in kept and result.lines:
        lead = "the person said:" if result.voice is Voice.PERSON else "which gave:" if text else ""
        yield Line(lead, "", excerpt(result, kept[result]))
    if outline:
        yield Line(outline)


def outline_of(result: Passage, kept: Collection[int], names: Sequence[str]) -> str:
    """The names that a result has outside the lines that are kept."""
    shown, declared = "".join(result.lines[at] for at in kept), set(declared_in(result.lines))
    cut = [name for name in names if name not in shown]
    lists = {
        "declare": [name for name in cut if name in declared],
        "name": [name for name in cut if name not in declared],
    }
    said = "; and ".join(f"{verb} {', '.join(each)}" for verb, each in lists.items() if each)
    return f"its cut lines {said}" if said else ""


def ledger(lines: Iterable[Line], folded: Sequence[Entry], wording: Wording) -> tuple[Entry, Entry]:
    """A call that is plainly ours, in the place of the first one folded; and the ledger, as its result."""
    gone = all_originals(folded)
    calls = sum([entry.kind is CALL for entry in gone])
    notice = wording.notice(f"folded {counted(calls, 'call')} into this log")
    first = folded[0]
    result = written(RESULT, "\n".join([notice, *_laid_out(lines)]), first, gone, first.call_id)
    return ledger_call(first, first.call_id), result


def _laid_out(lines: Iterable[Line]) -> Iterator[str]:
    """Edits of one file share a heading, and what a heading has said once is shortened in later ones."""
    seen: set[str] = set()
    previous = Line("")
    for line in lines:
        if not (line.is_edit and line[:2] == previous[:2]):
            yield from [f"• {line.verb} {_shortened(line.subject, seen)}".rstrip()] if line.verb else []
        elif not line.text:
            yield from ["• edited it again"] if previous.text else []
        elif previous.text:
            yield GAP
        # Quoted text cannot pass for a heading, such as the one that gives the person's words.
        yield from [f"\n{line.text}".replace("\n•", "\n •")[1:]] if line.text else []
        previous = line


def _shortened(subject: str, seen: set[str]) -> str:
    """A long path goes by its end, and a command without the lines that set it up."""
    set_up, _, point = subject.rpartition("\n")
    is_path = is_absolute(subject) and len(parts_of(subject)) > 4 and " " not in subject
    repeated = subject if is_path else set_up
    if repeated and repeated in seen:
        return "/".join([GAP, *parts_of(subject)[-2:]]) if is_path else f"{GAP} {point}"
    seen.add(repeated)
    return subject


_LEAST_SAVING = 30
"""Tokens. A cut or a fold that saves fewer, or under a tenth of the text, is not made."""
_SMALL_TOKENS = 85
"""An exchange with no more text than this is shown in full. Alone, it would not be worth a ledger."""
_LEDGER_BYTES = 24_000
_HEADING_BYTES = 48


class Form(Struct, frozen=True, eq=False):
    """What one item, or one run of them, becomes."""

    tokens: int
    entries: dict[int, Entry]
    """What then stands in each place."""
    folded: Sequence[int] = ()
    """The places that a ledger takes."""
    excerpted: Collection[int] = ()
    """The places that keep some of their lines."""


class _Chosen(Struct, frozen=True, eq=False):
    """An item with the pieces that it has so far."""

    item: Item
    alone: Form
    lines: Sequence[Line] | None
    """Its part of a ledger, if it may be folded."""
    size: int
    """The bytes of that."""


class _Pieces(Struct):
    turns: list[int] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    chosen: dict[int, _Chosen] = field(default_factory=dict)


class Layout:
    def __init__(self, draft: Draft, passages: Passages, order: Iterator[Piece]) -> None:
        self._draft, self._passages, self._order = draft, passages, order
        self._items = Items(draft.source)
        self._pieces: dict[Item, _Pieces] = {}
        self._taken = 0
        self._runs: dict[tuple[_Chosen, ...], list[Form]] = {}
        self._most_bytes = min(_LEDGER_BYTES, (draft.meter.result_bytes or 2 * _LEDGER_BYTES) * 3 // 4)

    def has(self, count: int) -> bool:
        """Whether the order has so many pieces."""
        for piece in islice(self._order, max(0, count - self._taken)):
            own = self._pieces.get(piece.item) or self._pieces.setdefault(piece.item, _Pieces())
            own.turns.append(self._taken)
            own.pieces.append(piece)
            self._taken += 1
        return self._taken >= count

    def forms(self, count: int) -> list[Form]:
        """The history that the first `count` pieces make."""
        self.has(count)
        self._draft.report_progress()
        forms: list[Form] = []
        run: list[_Chosen] = []
        size = 0
        for item in sorted(item for item, own in self._pieces.items() if own.turns[0] < count):
            own = self._pieces[item]
            have = bisect_left(own.turns, count)
            chosen = own.chosen.get(have) or own.chosen.setdefault(have, self._choose(item, own.pieces[:have]))
            if run and (chosen.lines is None or size + chosen.size > self._most_bytes or self._parted(run, item)):
                forms += self._fold(tuple(run))
                run, size = [], 0
            if chosen.lines is None or (item.result is None and not run):
                forms.append(chosen.alone)
            else:
                run.append(chosen)
                size += chosen.size
        return forms + self._fold(tuple(run))

    def _parted(self, run: list[_Chosen], item: Item) -> bool:
        """A ledger stands for all from its first call to its last, so it ends where many were dropped."""
        return item.first - run[-1].item.first > 60

    def _choose(self, item: Item, pieces: Sequence[Piece]) -> _Chosen:
        draft, entry = self._draft, self._draft.source[item.first]
        whole = {piece.whole for piece in pieces if piece.whole is not None}
        kept: dict[Passage, set[int]] = {}
        for piece in pieces:
            if piece.passage:
                kept.setdefault(piece.passage, set()).update(piece.lines)
        outline = ""
        if names := [name for piece in pieces for name in piece.names]:
            result = self._passages.of(item)[-1]
            outline = outline_of(result, kept.get(result, ()), names)
        entries = {
            place: draft.translate(draft.source[place])
            if place in whole or draft.source[place].kind is CALL
            else self._cut(item, place, kept, outline)
            for place in item.places
        }
        alone = Form(sum(draft.meter.costs(entries.values())), entries, excerpted={passage.place for passage in kept})
        lines: list[Line] | None = None
        if item.result is not None and not whole:
            passages = self._passages.of(item)
            if sum([draft.costs[place] for place in item.places]) <= draft.meter.call_framing + _SMALL_TOKENS:
                kept = {passage: set(range(len(passage.lines))) for passage in passages if passage.lines}
            lines = list(exchange_lines(passages, kept, outline))
        elif entry.kind is REPLY and entry.chars <= SHORT_CHARS and whole and item.first not in draft.pinned:
            following = draft.source[item.first + 1 : item.first + 2]
            if following and following[0].kind is CALL and not entry.stands_for:
                lines = [Line("you said:", draft.read(entry).strip())]
        size = sum([len("".join(line[:3]).encode()) + _HEADING_BYTES for line in lines or ()])
        return _Chosen(item, alone, lines if size <= self._most_bytes else None, size)

    def _cut(self, item: Item, place: int, kept: Kept, outline: str) -> Entry:
        """An entry cut to its kept lines; or whole, if that would save little."""
        draft, entry = self._draft, self._draft.source[place]
        texts = [excerpt(passage, lines) for passage, lines in kept.items() if passage.place == place]
        verb = "removed" if entry.picture else "cut" if texts else "cleared"
        remarks = (self._passages.of(item)[-1].verb, outline) if place == item.result else ()
        notice = " ".join([draft.wording.placeholder(entry, verb), *(f"({remark})" for remark in remarks if remark)])
        short = stand_in(entry, "\n".join([notice, *texts]))
        saving = draft.costs[place] - draft.meter.cost(short)
        return short if saving >= max(_LEAST_SAVING, draft.costs[place] // 10) else entry

    def _fold(self, run: tuple[_Chosen, ...]) -> list[Form]:
        if run not in self._runs:
            end = max((number for number, each in enumerate(run, 1) if each.item.result is not None), default=0)
            apart = [each.alone for each in run]
            if end:
                form = self._ledger(run[:end])
                whole = {place: self._draft.source[place] for place in form.folded}
                if form.tokens + _LEAST_SAVING > sum([self._draft.costs[place] for place in whole]):
                    whole = {place: self._draft.translate(entry) for place, entry in whole.items()}
                    form = Form(sum(self._draft.meter.costs(whole.values())), whole)
                apart[:end] = [form]
            self._runs[run] = apart
        return self._runs[run]

    def _ledger(self, run: Sequence[_Chosen]) -> Form:
        draft, first = self._draft, run[0].item
        places, lines = list(first.places), list(run[0].lines or ())
        for before, each in pairwise(run):
            between = range(before.item.first + 1, each.item.first)
            left_out = [self._items.at(at) for at in between if _starts_an_item(draft.source[at])]
            if calls := sum([item.result is not None for item in left_out]):
                lines.append(Line(f"{GAP} {counted(calls, 'more call')}"))
            places += [place for item in (*left_out, each.item) for place in item.places]
            lines += each.lines or ()
        places.sort()
        call, result = ledger(lines, [draft.source[place] for place in places], draft.wording)
        return Form(
            sum(draft.meter.costs((call, result))), dict(zip(first.places, (call, result), strict=False)), places
        )


def _starts_an_item(entry: Entry) -> bool:
    return entry.kind is CALL or (entry.kind is REPLY)
