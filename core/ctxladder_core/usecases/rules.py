"""The standing instructions that would be lost in a move to another agent.

They are in no transcript, so the target's provider has not seen them. Only those that the project shares with
everyone who has it go along, unless the person asks for their own too.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.registry import AGENTS
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.reading import read_document
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.permissions import OwnSettings
from ctxladder_core.shrink.target import RuleFile
from ctxladder_core.usecases.shared_files import is_shared


class Rules(NamedTuple):
    carried: tuple[RuleFile, ...]
    loaded: frozenset[str]
    """The paths of the files that the target loads by itself."""
    withheld: tuple[str, ...]
    findings: tuple[Finding, ...]


def rules_for(earlier: Sequence[OwnSettings], target: Agent, cwd: Path, with_personal: bool) -> Rules:
    """The files that the agents which had the work loaded, and that `target` would not."""

    def files_of(agent: Agent) -> list[Path]:
        own = (dict(each.native) for each in earlier if each.agent == agent.name)
        return [*agent.rule_files(cwd), *(path for native in own for path in agent.role_files(native, cwd))]

    others, loaded = [AGENTS[each.agent] for each in earlier[::-1] if each.agent != target.name], files_of(target)
    missed = list(dict.fromkeys(path for agent in others for path in files_of(agent) if path not in loaded))
    named_personal = (path for agent in others for path in agent.personal_rule_files(cwd))
    personal = set() if with_personal else {*named_personal, *(path for path in missed if not is_shared(path, cwd))}
    findings: list[Finding] = []

    def text_of(path: Path) -> str:
        try:
            return read_document(path, lambda data: data.decode("utf-8-sig", "replace")).replace("\r\n", "\n").strip()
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
    return Rules(tuple(carried), frozenset(map(str, loaded)), tuple(withheld), tuple(findings))
