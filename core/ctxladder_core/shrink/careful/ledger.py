"""The words of what is kept in part: excerpts, and the ledger that stands for a run of calls."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ctxladder_core.base.wording import counted
from ctxladder_core.conversation.entry import CALL, RESULT, Entry, written
from ctxladder_core.conversation.mending import ledger_call
from ctxladder_core.shrink.careful.items import Passage, Voice
from ctxladder_core.shrink.careful.text import declared_in
from ctxladder_core.shrink.excerpt import GAP
from ctxladder_core.shrink.stand_ins import Wording, all_originals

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


def outline_of(result: Passage, kept: Collection[int]) -> str:
    """What a result declares outside the lines that are kept."""
    shown = set(declared_in([result.lines[at] for at in kept]))
    names = [name for name in result.declared if name not in shown]
    return f"its cut lines declare {', '.join(names)}" if names else ""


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
            continue
        elif previous.text:
            yield GAP
        # Quoted text cannot pass for a heading, such as the one that gives the person's words.
        yield from [f"\n{line.text}".replace("\n•", "\n •")[1:]] if line.text else []
        previous = line


def _shortened(subject: str, seen: set[str]) -> str:
    """A long path goes by its end, and a command without the lines that set it up."""
    set_up, _, point = subject.rpartition("\n")
    is_path = subject.count("/") > 3 and subject.startswith("/") and " " not in subject
    repeated = subject if is_path else set_up
    if repeated and repeated in seen:
        return "/".join([GAP, *subject.split("/")[-2:]]) if is_path else f"{GAP} {point}"
    seen.add(repeated)
    return subject
