"""What a new session takes over from the agents that had the work: their settings, their limits and their rule files.

- The mode is the source's. Back in an agent that had the work, it is the one that the work had there, with its model
  and effort, unless the person has narrowed the mode since.
- The restrictions are those of every such agent, as it is configured now.

Rule files are in no transcript, so the target's provider has not seen them. Only those that the project shares with
everyone who has it go along, unless the person asks for their own too.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.agents import AGENTS, agent_named
from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.kit.writer import Resume
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import (
    decode_text,
    make_folders,
    new_file,
    read_document,
    reporting_writes,
    repository_of,
)
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.masks import detected, with_masks
from ctxladder_core.conversation.activity import spoken_since_export
from ctxladder_core.conversation.model import Conversation, Finding, Lineage
from ctxladder_core.conversation.permissions import OwnSettings, Permissions, Reach, Restriction, narrowest
from ctxladder_core.shrink.target import Meanwhile, RuleFile, Target
from ctxladder_core.usecases.accounts import agent_for, title_of

_IN_WORDS = {
    Permissions.PLAN: "plan mode: changes nothing until you approve a plan",
    Permissions.READ_ONLY: "read-only: edits nothing, and asks before it runs a command",
    Permissions.ASK: "asks before it edits a file or runs a command",
    Permissions.ACCEPT_EDITS: "edits the project unasked, and asks before other commands",
    Permissions.UNRESTRICTED: "as its configuration says",
}
_OPEN_TO_THE_SHELL = (Reach.READ, Reach.EDIT, Reach.FETCH, Reach.OUTSIDE, Reach.UNKNOWN)
"""A command that runs unasked could get round these."""

_PERSONAL_ENDINGS = (".local.md", ".override.md")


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
    source: Conversation, source_account: str, lineage: Lineage | None, target: Agent[Any], cwd: Path, source_cwd: Path
) -> Inherited:
    """`source_account` is only the name, and empty for the usual one."""
    lineage, agent = lineage or Lineage(), agent_named(source.provider, target.machine)
    stated = agent.permissions_of(source, lineage.granted)
    earlier = _earlier_settings(source, source_account, lineage, stated or agent.usual_permissions)
    own = next((each for each in reversed(earlier) if each.agent == (target.variant_of or target.name)), None)
    in_force = frozenset(target.restrictions(dict(own.native if own else ()), cwd))
    wanted = (
        restriction
        for each in earlier
        for folder in dict.fromkeys((cwd, source_cwd))  # A project that has moved may have left its settings behind.
        for restriction in agent_for(each.runs_in, target.machine).restrictions(dict(each.native), folder)
        if restriction not in each.borrowed
    )
    restrictions = tuple(dict.fromkeys(_without_secrets(each) for each in wanted if each not in in_force))
    permissions = own.permissions if own else stated or Permissions.ASK
    if any(each.reach in _OPEN_TO_THE_SHELL for each in restrictions):
        edits_nothing = any(each.reach is Reach.EDIT and not each.pattern for each in restrictions)
        permissions = narrowest(permissions, Permissions.ASK if edits_nothing else Permissions.ACCEPT_EDITS)
    return Inherited(earlier, own, permissions, restrictions, in_force)


def meanwhile(inherited: Inherited) -> Meanwhile | None:
    own, earlier = inherited.own, inherited.earlier
    if not (own and own.spoken_since):
        return None
    return Meanwhile(tuple(title_of(each.runs_in) for each in earlier[earlier.index(own) + 1 :]), own.spoken_since)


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


def _earlier_settings(
    source: Conversation, account: str, lineage: Lineage, now: Permissions
) -> tuple[OwnSettings, ...]:
    # Of an export by version 0.2, only the agent of its source is known.
    before = lineage.earlier or (OwnSettings(lineage.source_provider, None, source.permissions or Permissions.ASK),)
    added = spoken_since_export(source, lineage)
    others = [
        replace(each, spoken_since=each.spoken_since + added)
        for each in before
        if (each.agent, each.account) != (source.provider, account) and each.agent in AGENTS
    ]
    # What an agent was left to choose by itself is taken to have asked.
    if now.is_narrower_than(lineage.granted or Permissions.ASK):
        others = [replace(each, permissions=narrowest(each.permissions, now)) for each in others]
    elif lineage.granted is Permissions.PLAN and not now.is_narrower_than(Permissions.ASK):
        others = [_out_of_plan_mode(each) for each in others]
    return (
        *others,
        OwnSettings(source.provider, source.model, now, tuple(source.native.items()), lineage.borrowed, account),
    )


def _out_of_plan_mode(settings: OwnSettings) -> OwnSettings:
    return replace(settings, permissions=Permissions.ASK) if settings.permissions is Permissions.PLAN else settings


def _without_secrets(restriction: Restriction) -> Restriction:
    """A rule may quote a command with its token. To match any text there keeps the rule."""
    return replace(restriction, pattern=with_masks(restriction.pattern, detected(restriction.pattern), lambda _: "*"))


class RuleFiles(NamedTuple):
    carried: tuple[RuleFile, ...]
    loaded: frozenset[str]
    """The paths of the files that the target loads by itself."""
    withheld: tuple[str, ...]
    findings: tuple[Finding, ...]


def rules_for(
    earlier: Sequence[OwnSettings], account: str, target: Agent[Any], cwd: Path, with_personal: bool
) -> RuleFiles:
    """The files that the agents which had the work loaded, and that `target` would not."""

    def files_of(agent: Agent[Any]) -> list[Path]:
        own = (dict(each.native) for each in earlier if each.agent == agent.name)
        return [*agent.rule_files(cwd), *(path for native in own for path in agent.role_files(native, cwd))]

    others, loaded = (
        [agent_for(each.runs_in, target.machine) for each in earlier[::-1] if each.runs_in != account],
        files_of(target),
    )
    missed = list(dict.fromkeys(path for agent in others for path in files_of(agent) if path not in loaded))
    named_personal = (path for agent in others for path in agent.personal_rule_files(cwd))
    personal = (
        set()
        if with_personal
        else {*named_personal, *(path for path in missed if not is_shared(path, cwd, target.machine))}
    )
    findings: list[Finding] = []

    def text_of(path: Path) -> str:
        try:
            return read_document(path, decode_text).replace("\r\n", "\n").strip()
        except InputError as error:
            findings.append(Finding("RULES_UNREADABLE", None, f"The new session lacks these rules. {error.message}"))
            return ""

    # One file is often a link to the other, or a copy of it.
    seen = {"", *map(text_of, loaded if missed else ())}
    carried, withheld = [], []
    for path in sorted(missed, key=personal.__contains__):
        if (text := text_of(path)) in seen:
            continue
        if path in personal:
            withheld.append(str(path))
        else:
            seen.add(text)
            carried.append(RuleFile(str(path), text))
    return RuleFiles(tuple(carried), frozenset(map(str, loaded)), tuple(withheld), tuple(findings))


def is_shared(path: Path, cwd: Path, machine: Machine) -> bool:
    """By its name, its place and what Git ignores. A home folder may be a repository too, and is no project."""
    real, home, root = (Path(os.path.realpath(each)) for each in (path, machine.home, repository_of(cwd) or cwd))
    project = Path(os.path.realpath(cwd)) if home.is_relative_to(root) else root
    is_only_in_the_home = real.is_relative_to(home) and home.is_relative_to(project)
    if path.name.endswith(_PERSONAL_ENDINGS) or not real.is_relative_to(project) or is_only_in_the_home:
        return False
    return not _is_ignored(real, project, machine)


def _is_ignored(path: Path, project: Path, machine: Machine) -> bool:
    """The last list that has a word on it decides."""
    from pathspec import GitIgnoreSpec  # Every start would wait for it.

    everywhere = machine.folder("XDG_CONFIG_HOME", ".config") / "git/ignore"
    lists = [(project, everywhere), (project, project / ".git/info/exclude")]
    lists += [(folder, folder / ".gitignore") for folder in reversed(path.parents) if folder.is_relative_to(project)]
    is_ignored = False
    for folder, file in (each for each in lists if os.path.isfile(each[1])):  # noqa: PTH113  (it never raises)
        try:
            spec = GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "replace").splitlines())
        except (OSError, ValueError):
            continue
        verdict = spec.check_file(path.relative_to(folder)).include
        is_ignored = is_ignored if verdict is None else verdict
    return is_ignored
