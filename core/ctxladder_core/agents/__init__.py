"""The agents that ctxladder knows. Each has a folder here, which is imported only when the agent is used."""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from ctxladder_core.base.machine import Machine

if TYPE_CHECKING:
    from ctxladder_core.agents.agent import Agent


class _Known(NamedTuple):
    where: str
    """Its folder, and its class in that folder's `agent` module."""
    is_source: bool = True
    is_target: bool = True
    tools_known_everywhere: bool = False
    """Its tools' names mean the same in any agent's session. One as plain as `read` could be anyone's."""


_KNOWN = {
    "claude": _Known("claude.Claude", tools_known_everywhere=True),
    "codex": _Known("codex.Codex", tools_known_everywhere=True),
    "opencode": _Known("opencode.OpenCode"),
    "opencode1": _Known("opencode.OpenCode1", is_source=False),
    "messages": _Known("messages.Messages", is_target=False, tools_known_everywhere=True),
    "gemini": _Known("gemini.Gemini"),
    "pi": _Known("pi.Pi"),
    "markdown": _Known("markdown.Markdown", is_source=False),
}

AGENTS = tuple(_KNOWN)
SOURCES = tuple(name for name, known in _KNOWN.items() if known.is_source)
TARGETS = tuple(name for name, known in _KNOWN.items() if known.is_target)
TOOLS_KNOWN_EVERYWHERE = tuple(name for name, known in _KNOWN.items() if known.tools_known_everywhere)
WITH_STATUS_LINE = "claude"
"""The one agent that runs a status line of ours. Its `hooks` module reads what that is told."""


def agent_class(name: str) -> "type[Agent[Any]]":
    folder, _, title = _KNOWN[name].where.partition(".")
    found: type[Agent[Any]] = getattr(import_module(f"{__name__}.{folder}.agent"), title)
    return found


def agent_named(name: str, machine: Machine) -> "Agent[Any]":
    return agent_class(name)(machine)


def sources_on(machine: Machine) -> "Iterator[Agent[Any]]":
    return (agent_named(name, machine) for name in SOURCES)


_ALSO_CALLED = {
    "claudecode": "claude",
    "codexcli": "codex",
    "geminicli": "gemini",
    "opencode2": "opencode",
    "md": "markdown",
}


def agent_meant(typed: str) -> str:
    """The name of an agent, from any usual spelling. Any other text comes back as it is."""
    name = "".join(filter(str.isalnum, typed.lower()))
    return name if name in _KNOWN else _ALSO_CALLED.get(name, typed)
