"""The project's standing instructions that would be lost in a move to another agent."""

from pathlib import Path

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.registry import AGENTS
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.reading import read_document
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.shrink.target import RuleFile


def rules_for(
    conversation: Conversation, target: Agent, cwd: Path
) -> tuple[tuple[RuleFile, ...], frozenset[str], tuple[Finding, ...]]:
    """The files that the session's agents loaded and `target` would not; the paths that it does; and any faults."""
    behind = (conversation.provider, conversation.lineage.source_provider if conversation.lineage else "")
    others = [AGENTS[name] for name in behind if name in AGENTS and AGENTS[name] is not target]
    loaded = target.rule_files(cwd)
    missed = dict.fromkeys(path for agent in others for path in agent.rule_files(cwd) if path not in loaded)
    findings: list[Finding] = []

    def text_of(path: Path) -> str:
        try:
            return read_document(path, lambda data: data.decode("utf-8-sig", "replace")).replace("\r\n", "\n").strip()
        except InputError as error:
            findings.append(Finding("RULES_UNREADABLE", None, f"The new session lacks these rules. {error.message}"))
            return ""

    # One file is often a link to the other, or a copy of it.
    seen = {"", *map(text_of, loaded if missed else ())}
    rules = []
    for path in missed:
        if (text := text_of(path)) not in seen:
            seen.add(text)
            rules.append(RuleFile(str(path), text))
    return tuple(rules), frozenset(map(str, loaded)), tuple(findings)
