"""How full a session is, and how that is known.

Used tokens are the host's latest figure plus an estimate of whatever followed it. They are exact only when
nothing that the model sees followed it, and the signal is exact only if the window is not assumed either.
"""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from ctxladder_core.base.instants import stamp
from ctxladder_core.base.wording import counted
from ctxladder_core.conversation.entry import BOILERPLATE, OPAQUE
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.trouble import Objection
from ctxladder_core.gate.request import Precision, PressureSignal, PressureSource
from ctxladder_core.models.calibration import Calibration
from ctxladder_core.models.catalogue import Model

_OVERHEAD_SPREAD = 0.5


class WindowSource(StrEnum):
    HOST = "host"
    OPERATOR = "operator"
    ASSUMED = "assumed"


class Pressure(PressureSignal):
    """The signal, with the figures behind it."""

    used_tokens: int
    used_tokens_range: tuple[int, int]
    tokens_precision: Precision
    window_tokens: int
    window_source: WindowSource
    host_line: int | None
    """The line of the host's figure, if one was used."""
    window_observed_at: datetime | None = None
    """When the agent gave the window to the status line, if that is how it is known."""

    def signal(self) -> PressureSignal:
        return PressureSignal(**{name: getattr(self, name) for name in PressureSignal.model_fields})


def window_of(
    conversation: Conversation, calibration: Calibration, model: Model, operator: int | None
) -> tuple[int, WindowSource]:
    if operator:
        return operator, WindowSource.OPERATOR
    if (refused := conversation.refused) and refused.objection is Objection.TOO_LONG and refused.window:
        return refused.window, WindowSource.HOST
    if conversation.host_window:
        return conversation.host_window, WindowSource.HOST
    # Input alone shows what was accepted: the reply may run past the window.
    peak = max([sample.input for sample in calibration.readings], default=0)
    latest = calibration.readings[-1].total if calibration.readings else 0
    return max(model.window_after(peak), latest), WindowSource.ASSUMED


class TokensInUse(Struct, frozen=True):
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


def measure_pressure(
    conversation: Conversation, calibration: Calibration, model: Model, operator: int | None, now: datetime
) -> Pressure:
    window, window_source = window_of(conversation, calibration, model, operator)
    tokens = tokens_in_use(conversation, calibration)
    exact = tokens.exact and window_source is not WindowSource.ASSUMED
    return Pressure(
        used_tokens=tokens.used,
        used_tokens_range=(max(0, tokens.used - tokens.error), tokens.used + tokens.error),
        tokens_precision=Precision.EXACT if tokens.exact else Precision.ESTIMATED,
        window_tokens=window,
        window_source=window_source,
        host_line=tokens.line,
        window_observed_at=conversation.figures_at if window_source is WindowSource.HOST else None,
        utilization_ratio=min(1.0, tokens.used / window),
        precision=Precision.EXACT if exact else Precision.ESTIMATED,
        source=PressureSource.HOST_NATIVE if exact else PressureSource.CARRIER_ESTIMATE,
        provenance=f"{tokens.provenance}. The window of {window:,} is {_WINDOW_WORDS[window_source]}.",
        observed_at=stamp(min(now, conversation.last_active or now)),
    )


_WINDOW_WORDS = {
    WindowSource.HOST: "the host's",
    WindowSource.OPERATOR: "the operator's",
    WindowSource.ASSUMED: "assumed from the model",
}
