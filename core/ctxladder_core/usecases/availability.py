"""Which agents a session can go to now: those that are installed here, and not known to be out of quota."""

import shutil
from datetime import datetime

from ctxladder_core.agents.registry import AGENTS, SINKS, SOURCES
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.shrink.target import Target
from ctxladder_core.status.quota import Quota, quota_of
from ctxladder_core.usecases.listings import listings_of, summaries

_LATEST_SESSIONS = 5


def offered_targets(conversation: Conversation, now: datetime) -> list[str]:
    """The targets that are worth offering, and at least one besides the session's own agent."""
    targets = [name for name in SINKS if not AGENTS[name].variant_of]
    programs = [name for name in targets if AGENTS[name].program]
    # Where none is found, the session was brought from elsewhere, and we know nothing of where it goes next.
    installed = [name for name in programs if _is_installed(name)] or programs
    usable = [name for name in targets if name in installed or name not in programs]
    offered = [name for name in usable if not known_quota(name, conversation, now).exhausted]
    return offered if set(offered) - {conversation.provider} else targets


def warn_of_quota(conversation: Conversation, target: Target, now: datetime) -> tuple[Finding, ...]:
    quota = known_quota(AGENTS[target.provider].variant_of or target.provider, conversation, now)
    if not quota.exhausted:
        return ()
    others = " or ".join(f"--to {name}" for name in offered_targets(conversation, now) if name != target.provider)
    return (
        Finding("QUOTA_OUT", quota.line, f"The quota of {target.title} is out. To go on now, export with {others}."),
    )


def known_quota(agent: str, conversation: Conversation, now: datetime) -> Quota:
    """What this session says of an agent's quota, or else the latest of that agent's that got an answer."""
    if agent == conversation.provider and (own := quota_of(conversation, now)).exhausted:
        return own
    for _, other in summaries(listings_of([agent])[:_LATEST_SESSIONS]):
        if other.limit or other.readings:
            return quota_of(other, now).model_copy(update={"line": None})
    return Quota(exhausted=False)


def _is_installed(name: str) -> bool:
    folders = SOURCES[name].folders() if name in SOURCES else ()
    return bool(shutil.which(AGENTS[name].program or "")) or any(folder.is_dir() for folder in folders)
