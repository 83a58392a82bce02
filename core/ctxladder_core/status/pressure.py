"""How full a session is, how that is known, and how fast it fills.

Used tokens are the host's latest figure plus an estimate of whatever followed it. They are exact only when
nothing that the model sees followed it, and the signal is exact only if the window is not assumed either.
"""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from ctxladder_core.base.documents import Document
from ctxladder_core.base.instants import stamp
from ctxladder_core.base.text import counted, rounded
from ctxladder_core.conversation.entry import BOILERPLATE, OPAQUE, PROMPT
from ctxladder_core.conversation.model import Conversation, UsageSample
from ctxladder_core.protocols.gate import Precision, PressureSource
from ctxladder_core.tokens.catalogue import Basis
from ctxladder_core.tokens.meter import Calibration

_OVERHEAD_SPREAD = 0.5


class WindowSource(StrEnum):
    HOST = "host"
    OPERATOR = "operator"
    ASSUMED = "assumed"


class Pressure(Document):
    """The gate's signal, and then the figures behind it."""

    precision: Precision
    source: PressureSource
    utilization_ratio: float
    provenance: str
    observed_at: str
    used_tokens: int
    used_tokens_range: tuple[int, int]
    tokens_precision: Precision
    window_tokens: int
    window_source: WindowSource
    host_line: int | None
    """The line of the host's figure, if one was used."""
    window_observed_at: datetime | None = None
    """When the agent gave the window to the status line, if that is how it is known."""


class Window(Struct, frozen=True):
    tokens: int
    basis: Basis
    observed_at: datetime | None = None

    @property
    def source(self) -> WindowSource:
        stated = {Basis.HOST: WindowSource.HOST, Basis.OPERATOR: WindowSource.OPERATOR}
        return stated.get(self.basis, WindowSource.ASSUMED)


class TokensInUse(Struct, frozen=True, array_like=True):
    used: int
    error: int
    """How far off it may be."""
    provenance: str
    line: int | None = None
    """That of the host's figure, if one was used."""
    exact: bool = False


def tokens_in_use(conversation: Conversation, calibration: Calibration) -> TokensInUse:
    cut = conversation.compactions[-1].index if conversation.compactions else 0
    if calibration.readings and (sample := calibration.readings[-1]).start >= cut:
        rest = [entry for entry in conversation.entries[sample.end :] if entry.kind is not OPAQUE]
        estimate = sum(calibration.sent(rest))
        provenance = f"The host reported {sample.total:,} tokens on line {sample.line}"
        if rest:
            provenance += (
                f", plus about {estimate:,} for the {counted(len(rest), 'entry')} since, by {calibration.method}"
            )
        return TokensInUse(
            sample.total + estimate, round(estimate * calibration.spread), provenance, sample.line, not rest
        )
    # The overhead already counts the boilerplate of a first request.
    rest = [entry for entry in conversation.effective_history() if entry.kind is not BOILERPLATE]
    estimate, overhead = sum(calibration.sent(rest)), calibration.meter.overhead
    lack = "since the last compaction" if calibration.readings else "that can be believed"
    provenance = (
        f"No host figure {lack if conversation.readings else 'in the file'}; "
        f"about {estimate:,} tokens in {counted(len(rest), 'entry')}, by {calibration.method}"
    )
    provenance += f", plus about {overhead:,} of fixed overhead" if overhead else ""
    return TokensInUse(
        estimate + overhead, round(estimate * calibration.spread + overhead * _OVERHEAD_SPREAD), provenance
    )


def pressure_of(tokens: TokensInUse, window: Window, observed_at: datetime) -> Pressure:
    exact = tokens.exact and window.source is not WindowSource.ASSUMED
    return Pressure(
        used_tokens=tokens.used,
        used_tokens_range=(max(0, tokens.used - tokens.error), tokens.used + tokens.error),
        tokens_precision=Precision.EXACT if tokens.exact else Precision.ESTIMATED,
        window_tokens=window.tokens,
        window_source=window.source,
        host_line=tokens.line,
        window_observed_at=window.observed_at,
        utilization_ratio=min(1.0, tokens.used / window.tokens),
        precision=Precision.EXACT if exact else Precision.ESTIMATED,
        source=PressureSource.HOST_NATIVE if exact else PressureSource.CARRIER_ESTIMATE,
        provenance=f"{tokens.provenance}. The window of {window.tokens:,} is {window.basis}.",
        observed_at=stamp(observed_at),
    )


_TURNS = 5


class Growth(Document):
    """An estimate: the next turns may be nothing like the last."""

    tokens_per_turn: int
    turns_left: int
    """Whole turns of that size that the window still holds."""

    @property
    def forecast(self) -> str:
        room = f"for ~{self.turns_left} more" if self.turns_left else "for less than one"
        return f"At ~{rounded(self.tokens_per_turn)} tokens a turn, it has room {room}."


def growth_of(tokens_per_turn: int, pressure: Pressure) -> Growth | None:
    """None if the figures show no growth."""
    room = max(0, pressure.window_tokens - pressure.used_tokens)
    return Growth(tokens_per_turn, room // tokens_per_turn) if tokens_per_turn > 0 else None


def tokens_per_turn(conversation: Conversation, samples: Sequence[UsageSample]) -> int:
    """A compaction is no growth, and neither is a prompt that got no reply."""
    prompts = [index for index, entry in enumerate(conversation.entries) if entry.kind is PROMPT]
    cuts = [compaction.index for compaction in conversation.compactions]
    by_turn: dict[int, int] = {}
    for index in reversed(range(len(samples))):
        sample = samples[index]
        turn = bisect_right(prompts, sample.start)
        if turn not in by_turn and len(by_turn) == _TURNS:
            break
        follows = index and bisect_right(cuts, samples[index - 1].start) == bisect_right(cuts, sample.start)
        by_turn[turn] = by_turn.get(turn, 0) + sample.total - (samples[index - 1].total if follows else sample.input)
    return sum(by_turn.values()) // max(1, len(by_turn))
