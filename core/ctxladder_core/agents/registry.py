"""The agents that ctxladder knows."""

from contextlib import closing
from functools import cache
from importlib import import_module
from pathlib import Path

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.kit.tools import Toolbox
from ctxladder_core.records.files import Sample, samples_of

_FOLDERS = (
    "claude",
    "codex",
    "opencode",
    "messages",
    "gemini",
    "pi",
    "markdown",
)
"""Each has its agents in `AGENTS`."""

AGENTS: dict[str, Agent] = {
    agent.name: agent for folder in _FOLDERS for agent in import_module(f"{__package__}.{folder}").AGENTS
}
SOURCES = {name: agent.source for name, agent in AGENTS.items() if agent.source}
SINKS = {name: agent.sink for name, agent in AGENTS.items() if agent.sink}


def recognise(location: Path) -> tuple[str, Sample | None]:
    """The agent whose session is at `location`, and the sample that shows it. Raises InputError if there is none."""
    for name, source in SOURCES.items():
        if source.holds(location):
            return name, None
    with closing(samples_of(location)) as samples:
        return next((name, each) for each in samples for name, source in SOURCES.items() if source.recognises(each))


@cache
def toolbox_of(name: str) -> Toolbox:
    """An agent's own tools, and then those that an export or a list of messages may bring into its sessions."""
    others = (agent.tools for agent in AGENTS.values() if agent.tools.known_everywhere)
    return Toolbox([AGENTS[name].tools, *others])
