"""The sessions on this machine, for whoever looks for one. An agent that cannot list its own hides no other's."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ctxladder_core.agents.registry import SOURCES, toolbox_of
from ctxladder_core.agents.source import Listing
from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.usecases.sessions import read_session


def listings_of(agents: Iterable[str] = SOURCES) -> list[tuple[str, Listing]]:
    """Each with its agent, the latest written first."""
    found: list[tuple[str, Listing]] = []
    for agent in SOURCES.keys() & agents:
        with suppress(CtxladderError, OSError):
            found += ((agent, listing) for listing in SOURCES[agent].listings())
    return sorted(found, key=lambda pair: (-pair[1].modified_ns, pair[1].id))


def summaries(listings: Iterable[tuple[str, Listing]]) -> Iterator[tuple[Listing, Conversation]]:
    """Enough of each readable session to tell its folder and its quota."""
    for agent, listing in listings:
        with suppress(CtxladderError, OSError):
            summary = SOURCES[agent].summarise(listing.location, toolbox_of(agent))
            yield listing, summary or read_session(listing.location)
