"""The project's rule files that the target would not load.

Each reaches the history once, as a note of ours. No rung touches it. It is cut only where the history could not be
fitted otherwise.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ctxladder_core.conversation.entry import (
    NOTE,
    OWN_TEXT,
    SUMMARY,
    Entry,
    written,
)
from ctxladder_core.conversation.model import Findings
from ctxladder_core.shrink.ladder import Change, Fate
from ctxladder_core.shrink.stand_ins import GAP, ReadBody, Wording, stand_in
from ctxladder_core.shrink.target import Target
from ctxladder_core.tokens.meter import Meter

_OPENING = f"{OWN_TEXT} rules from "
_AFTER_PATH = ": standing instructions that this client does not load. Follow them.]"


class RuleNotes(NamedTuple):
    notes: list[Entry]
    history: list[Entry]
    """Without any copy of rules."""
    outdated: list[Entry]
    """An earlier export's copies of files that have changed, or that the target loads itself or may not see."""


def _heading(path: str) -> str:
    return f"{_OPENING}{' '.join(path.splitlines())}{_AFTER_PATH}"


def gather_rules(history: list[Entry], target: Target, read: ReadBody) -> RuleNotes:
    """The target's rule files, and the earlier copies that nothing replaces."""
    copies = [entry for entry in history if entry.kind is NOTE and entry.subject.startswith(_OPENING)]
    if not history or not (copies or target.rules):
        return RuleNotes([], history, [])
    fresh = [f"{_heading(rule.path)}\n{rule.text}" for rule in target.rules]
    covered = tuple(map(_heading, [*target.loaded_rules, *(rule.path for rule in target.rules)]))
    notes: list[Entry] = []
    outdated: list[Entry] = []
    for copy in copies:
        text = read(copy)
        path = text.removeprefix(_OPENING).partition(_AFTER_PATH)[0]
        (notes if text in fresh or (not text.startswith(covered) and target.may_see(path)) else outdated).append(copy)
        fresh = [each for each in fresh if each != text]
    # The hand-over note is number 0, and mending counts down from -1.
    last = max(abs(entry.number) for entry in history)
    notes += [replace(written(NOTE, text, history[0]), number=-last - count) for count, text in enumerate(fresh, 1)]
    numbers = {copy.number for copy in copies}
    return RuleNotes(
        notes, [entry for entry in history if entry.number not in numbers] if copies else history, outdated
    )


def with_rules(history: Sequence[Entry], notes: Sequence[Entry]) -> tuple[Entry, ...]:
    """Put the notes first; or after the summary, since a client starts reading there."""
    summaries = [place for place, entry in enumerate(history) if entry.kind is SUMMARY] if notes else []
    start = summaries[-1] + 1 if summaries else 0
    return (*history[:start], *notes, *history[start:])


def cut_rules(
    notes: Sequence[Entry], room: int, meter: Meter, read: ReadBody, wording: Wording, findings: Findings
) -> tuple[list[Entry], list[Change]]:
    """Fit the notes into `room` tokens. The shortest files stay whole, and the others share what is left."""
    fitted: dict[Entry, Entry | None] = {}
    for done, note in enumerate(sorted(notes, key=meter.cost)):
        fitted[note] = short = _opening_within(note, room // (len(notes) - done), meter, read, wording)
        room -= meter.cost(short) if short else 0
    changes = []
    for note, short in fitted.items():
        if short is not note:
            fate = Fate.CUT if short else Fate.DROPPED
            findings.add("RULES_CUT", None, f"A rule file of {note.chars:,} characters is {fate}; raise the budget.")
            tokens = meter.cost(short) if short else 0
            changes.append(Change((note,), short, meter.cost(note), tokens, fate, "no room for all the rules"))
    return [short for note in notes if (short := fitted[note])], changes


def _opening_within(note: Entry, tokens: int, meter: Meter, read: ReadBody, wording: Wording) -> Entry | None:
    if meter.cost(note) <= tokens:
        return note
    heading, _, text = read(note).partition("\n")
    notice = wording.notice("cut these rules")
    while True:
        short = stand_in(note, f"{heading}\n{notice}\n{text}\n{GAP}")
        if (cost := meter.cost(short)) <= tokens:
            return short
        if not text:
            return None
        text = text[: min(len(text) - 1, len(text) * max(0, tokens) // cost)]
        text = text.rpartition("\n")[0] or text
