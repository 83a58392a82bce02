"""What a shell may complete."""

from ctxladder_core.agents.registry import SINKS
from ctxladder_core.usecases.listings import listings_of


def agent_names() -> list[str]:
    return list(SINKS)


def session_ids() -> list[str]:
    return [listing.id for _, listing in listings_of()]
