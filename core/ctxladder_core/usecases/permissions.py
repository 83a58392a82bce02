"""Which settings and limits a new session takes over, from its source and from the agents that had the work before.

- The mode is the source's. Back in an agent that had the work, it is the one that the work had there, with its model
  and effort, unless the person has narrowed the mode since.
- The restrictions are those of every such agent, as it is configured now.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.agents import AGENTS, agent_named
from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.kit.writer import Resume
from ctxladder_core.base.files import make_folders, new_file, reporting_writes
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.masks import detected, with_masks
from ctxladder_core.conversation.model import Conversation, Lineage
from ctxladder_core.conversation.permissions import OwnSettings, Permissions, Reach, Restriction, narrowest
from ctxladder_core.shrink.target import Target

_IN_WORDS = {
    Permissions.PLAN: "plan mode: changes nothing until you approve a plan",
    Permissions.READ_ONLY: "read-only: edits nothing, and asks before it runs a command",
    Permissions.ASK: "asks before it edits a file or runs a command",
    Permissions.ACCEPT_EDITS: "edits the project unasked, and asks before other commands",
    Permissions.UNRESTRICTED: "as its configuration says",
}
_OPEN_TO_THE_SHELL = (Reach.READ, Reach.EDIT, Reach.FETCH, Reach.OUTSIDE, Reach.UNKNOWN)
"""A command that runs unasked could get round these."""


class Inherited(Struct, frozen=True):
    earlier: tuple[OwnSettings, ...]
    """Those of each agent that has had the work, the source's included."""
    own: OwnSettings | None
    """The target's among them."""
    permissions: Permissions
    restrictions: tuple[Restriction, ...]
    """Those that the target would not have by itself."""
    in_force: frozenset[Restriction]
    """Those that it would."""


def inherit(
    source: Conversation, lineage: Lineage | None, target: Agent[Any], cwd: Path, source_cwd: Path
) -> Inherited:
    lineage, agent = lineage or Lineage(), agent_named(source.provider, target.machine)
    stated = agent.permissions_of(source, lineage.granted)
    earlier = _earlier_settings(source, lineage, stated or agent.usual_permissions)
    own = next((each for each in earlier if each.agent == (target.variant_of or target.name)), None)
    in_force = frozenset(target.restrictions(dict(own.native if own else ()), cwd))
    wanted = (
        restriction
        for each in earlier
        for folder in dict.fromkeys((cwd, source_cwd))  # A project that has moved may have left its settings behind.
        for restriction in agent_named(each.agent, target.machine).restrictions(dict(each.native), folder)
        if restriction not in each.borrowed
    )
    restrictions = tuple(dict.fromkeys(_without_secrets(each) for each in wanted if each not in in_force))
    permissions = own.permissions if own else stated or Permissions.ASK
    if any(each.reach in _OPEN_TO_THE_SHELL for each in restrictions):
        edits_nothing = any(each.reach is Reach.EDIT and not each.pattern for each in restrictions)
        permissions = narrowest(permissions, Permissions.ASK if edits_nothing else Permissions.ACCEPT_EDITS)
    return Inherited(earlier, own, permissions, restrictions, in_force)


def borrowed_by(resume: Resume[Any], inherited: Inherited, target: Agent[Any], cwd: Path) -> tuple[Restriction, ...]:
    """What would be read as the target's own restrictions, and is only our translation of another agent's."""
    added = (each for each in target.restrictions(resume.native, cwd) if each not in inherited.in_force)
    return tuple(dict.fromkeys((*(inherited.own.borrowed if inherited.own else ()), *added)))


def in_words(resume: Resume[Any]) -> str:
    return resume.in_words or _IN_WORDS[resume.permissions or Permissions.UNRESTRICTED]


def cannot_hold(title: str, restrictions: Sequence[Restriction]) -> str:
    which, named = "this limit" if len(restrictions) == 1 else "these limits", "; ".join(map(str, restrictions))
    return f"{title} cannot be held to {which} of the session: {named}."


def not_agreed(target: Target, machine: Machine) -> tuple[Restriction, ...]:
    """The restrictions that the target cannot hold, apart from those that the person has let go before."""
    return tuple(each for each in target.unheld if not _agreement(target, each, machine)[0].is_file())


def remember_agreement(target: Target, machine: Machine) -> None:
    """The person lets this project go to this target without the restrictions that it cannot hold."""
    for path, content in (_agreement(target, each, machine) for each in target.unheld):
        with reporting_writes(path):
            make_folders(path.parent)
            with new_file(path, overwrite=True) as file:
                file.write(content)


def _agreement(target: Target, restriction: Restriction, machine: Machine) -> tuple[Path, bytes]:
    """A file for each yes, so that the person can read it and take it back. This is a stored format."""
    limit = {"reach": restriction.reach, "pattern": restriction.pattern}
    content = json.dumps({"version": 1, "project": target.cwd, "target": target.provider, **limit}).encode()
    return machine.data_folder / "allowed-wider" / f"{hashlib.sha256(content).hexdigest()[:32]}.json", content


def _earlier_settings(source: Conversation, lineage: Lineage, now: Permissions) -> tuple[OwnSettings, ...]:
    # Of an export by version 0.2, only the agent of its source is known.
    before = lineage.earlier or (OwnSettings(lineage.source_provider, None, source.permissions or Permissions.ASK),)
    others = [each for each in before if each.agent != source.provider and each.agent in AGENTS]
    # What an agent was left to choose by itself is taken to have asked.
    if now.is_narrower_than(lineage.granted or Permissions.ASK):
        others = [replace(each, permissions=narrowest(each.permissions, now)) for each in others]
    elif lineage.granted is Permissions.PLAN and not now.is_narrower_than(Permissions.ASK):
        others = [_out_of_plan_mode(each) for each in others]
    return (*others, OwnSettings(source.provider, source.model, now, tuple(source.native.items()), lineage.borrowed))


def _out_of_plan_mode(settings: OwnSettings) -> OwnSettings:
    return replace(settings, permissions=Permissions.ASK) if settings.permissions is Permissions.PLAN else settings


def _without_secrets(restriction: Restriction) -> Restriction:
    """A rule may quote a command with its token. To match any text there keeps the rule."""
    return replace(restriction, pattern=with_masks(restriction.pattern, detected(restriction.pattern), lambda _: "*"))
