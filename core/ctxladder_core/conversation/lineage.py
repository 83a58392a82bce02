"""Where an exported session came from."""

from msgspec import Struct


class Lineage(Struct, frozen=True, rename="camel"):
    """What an export records about itself, inside the new session. This is a stored format."""

    version: int = 1
    source_provider: str = ""
    source_id: str = ""
    epoch: int = 1
    """How many exports lie behind the session."""
    title: str = ""
    model: str | None = None
    rate: float | None = None
    """The calibrated token rate that it was fitted with, since it has no usage figures of its own."""
