"""The standing instructions that would be lost in a move to another agent.

They are in no transcript, so the target's provider has not seen them. Only those that the project shares with
everyone who has it go along, unless the person asks for their own too.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ctxladder_core.agents import agent_named
from ctxladder_core.agents.agent import Agent
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import read_document, repository_of
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.model import Finding
from ctxladder_core.conversation.permissions import OwnSettings
from ctxladder_core.shrink.target import RuleFile


class RuleFiles(NamedTuple):
    carried: tuple[RuleFile, ...]
    loaded: frozenset[str]
    """The paths of the files that the target loads by itself."""
    withheld: tuple[str, ...]
    findings: tuple[Finding, ...]


def rules_for(earlier: Sequence[OwnSettings], target: Agent[Any], cwd: Path, with_personal: bool) -> RuleFiles:
    """The files that the agents which had the work loaded, and that `target` would not."""

    def files_of(agent: Agent[Any]) -> list[Path]:
        own = (dict(each.native) for each in earlier if each.agent == agent.name)
        return [*agent.rule_files(cwd), *(path for native in own for path in agent.role_files(native, cwd))]

    others, loaded = (
        [agent_named(each.agent, target.machine) for each in earlier[::-1] if each.agent != target.name],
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
    return RuleFiles(tuple(carried), frozenset(map(str, loaded)), tuple(withheld), tuple(findings))


_PERSONAL_ENDINGS = (".local.md", ".override.md")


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
