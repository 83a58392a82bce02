"""Learns a session's own token rate from its successive usage figures.

Between two replies, the request grows by exactly the entries between them. Each such interval compares a
known number of tokens with a known weight. The table's rate counts as a little evidence of its own, so a
few intervals refine it and many replace it.
"""

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.base.text import counted
from ctxladder_core.conversation.entry import IMAGE, LEFT_BEHIND, PROMPT, REASONING, RESULT, Entry
from ctxladder_core.conversation.model import Conversation, UsageSample
from ctxladder_core.conversation.weight import UNIT
from ctxladder_core.tokens.meter import Meter

_RECENT = 300
"""Intervals. More would cost time and add no accuracy."""
_FEWEST = 3
_TABLE_EVIDENCE = 3_000
"""How many tokens of evidence the table's rate is worth."""
_BELIEVABLE = 2.0
"""An interval this many times off the table's rate saw something that the file does not show."""
_LARGEST_WINDOW = 2_000_000

TABLE_SPREAD = 0.2
_CALIBRATED_SPREAD = 0.08


class Calibration(Struct, frozen=True):
    meter: Meter
    readings: tuple[UsageSample, ...]
    """The usage figures that can be believed."""
    method: str
    """How the rate was found, in words."""
    calibrated: bool = False
    spread: float = TABLE_SPREAD
    """How far off an estimate may be, as a share of it."""
    mean_reasoning: int = 0
    """The tokens of a reasoning entry that gives no sign of its size."""

    def sent(self, entries: Sequence[Entry]) -> list[int]:
        """What each of `entries` adds to the client's request, if they are the end of its history."""
        costs = _as_sent(self.meter, entries)
        current = True
        for index in reversed(range(len(entries))):
            entry = entries[index]
            if entry.kind is REASONING:
                costs[index] = (entry.weight // UNIT or self.mean_reasoning) if current else 0
            elif entry.kind is PROMPT:
                current = self.meter.keeps_reasoning
        return costs


def calibrate(conversation: Conversation, table: Meter) -> Calibration:
    """Fit `table` to the conversation, or fall back on it and say why."""
    readings = _believable(conversation, table)
    recent = readings[-_RECENT - 1 :]
    cuts = [compaction.index for compaction in conversation.compactions]
    samples = [
        sample
        for before, after in pairwise(recent)
        if not any(before.start < cut <= after.start for cut in cuts)
        and (sample := _sample(conversation.entries[before.start : after.start], before, after, table))
    ]
    thoughts = [reading.reasoning for reading in recent if reading.reasoning]
    mean_reasoning = sum(thoughts) // len(thoughts) if thoughts else 0
    if len(samples) < _FEWEST:
        inherited = conversation.lineage.rate if conversation.lineage else None
        if inherited and 1 / _BELIEVABLE <= inherited / table.rate <= _BELIEVABLE:
            method = "the rate calibrated on the session that this one was exported from"
            return Calibration(replace(table, rate=inherited), readings, method, True, _CALIBRATED_SPREAD)
        why = "too few usable" if conversation.readings else "no"
        method = f"the table's rate for {table.family} ({why} usage figures to calibrate on)"
        return Calibration(table, readings, method, mean_reasoning=mean_reasoning)
    observed, expected = (sum(column) for column in zip(*samples, strict=True))
    meter = replace(table, rate=table.rate * (observed + _TABLE_EVIDENCE) / (expected + _TABLE_EVIDENCE))
    trust = expected / (expected + _TABLE_EVIDENCE)
    return Calibration(
        replace(meter, overhead=_overhead(conversation, readings[0], meter)),
        readings,
        f"a rate calibrated on {counted(len(samples), 'interval')} ({observed:,} tokens) of this session",
        calibrated=True,
        spread=_CALIBRATED_SPREAD * trust + TABLE_SPREAD * (1 - trust),
        mean_reasoning=mean_reasoning,
    )


def calibrated_from(conversation: Conversation, table: Meter) -> int:
    """The place of the first entry whose weight the rate depends on."""
    recent = _believable(conversation, table)[-_RECENT - 1 :]
    return recent[0].start if recent else len(conversation.entries)


def _believable(conversation: Conversation, table: Meter) -> tuple[UsageSample, ...]:
    """Leave out figures that no window could hold and the text cannot explain, or that are next to nothing."""
    readings = conversation.readings
    text = table.tokens_of(sum(map(attrgetter("weight"), conversation.entries)))
    most = max(_LARGEST_WINDOW, 4 * text)
    least = 100 if text > 10_000 else 1
    return tuple([reading for reading in readings if least <= reading.input <= most >= reading.output >= 0])


def _sample(between: Sequence[Entry], before: UsageSample, after: UsageSample, table: Meter) -> tuple[int, int] | None:
    """The tokens that the text of an interval really took, and what the table expects; None if unclear."""
    kinds = {entry.kind for entry in between}
    if IMAGE in kinds or (PROMPT in kinds and not table.keeps_reasoning):
        return None
    said = [entry for entry in between if entry.kind is not REASONING]
    reasoning = before.reasoning
    if reasoning is None:
        reasoning = sum(entry.weight for entry in between if entry.kind is REASONING) // UNIT
    framing = table.framing(said)
    observed = after.input - before.input - reasoning - framing
    expected = sum(_as_sent(table, said)) - framing
    slack = table.call_framing
    plausible = expected / _BELIEVABLE - slack <= observed <= expected * _BELIEVABLE + slack
    return (observed, expected) if plausible and after.input > before.input else None


def _as_sent(meter: Meter, entries: Sequence[Entry]) -> list[int]:
    costs = meter.costs(entries)
    if limit := meter.result_bytes:
        for index, entry in enumerate(entries):
            if entry.chars > limit and entry.kind is RESULT:
                costs[index] = costs[index] * limit // entry.chars
    return costs


def _overhead(conversation: Conversation, first: UsageSample, meter: Meter) -> int:
    """What the first request held beyond the person's words, unless the file starts in the middle."""
    opening = (entry for entry in conversation.entries[: first.start] if entry.kind not in LEFT_BEHIND)
    overhead = first.input - sum(meter.costs(opening))
    return overhead if meter.overhead / 3 <= overhead <= meter.overhead * 2.5 else meter.overhead
