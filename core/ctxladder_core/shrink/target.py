"""Where a history is going."""

from dataclasses import dataclass, field

from ctxladder_core.models.images import ImageLimits
from ctxladder_core.models.meter import Meter

_START_SHARE = 0.6


@dataclass(frozen=True)
class Target:
    provider: str
    model: str | None = None
    model_chosen: bool = False
    """The operator named the model; it is not merely the source's."""
    window: int = 200_000
    meter: Meter = field(default_factory=Meter)
    """The rates that a budget is counted in."""
    calibrated_rate: float | None = None
    """The rate without its margin, if it came from the source's own figures."""
    images: ImageLimits = ImageLimits()
    has_error_flags: bool = True
    keeps_sealed: bool = True
    """Whether it may be given its own provider's ciphertext."""

    def reads_ciphertext_of(self, provider: str) -> bool:
        return self.keeps_sealed and provider == self.provider

    @property
    def default_budget(self) -> int:
        """The history that starts a session at 60% of the window, fixed overhead included."""
        return max(int(self.window * _START_SHARE) - self.meter.overhead, self.window // 10, 1)
