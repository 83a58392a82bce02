"""The limits that our extension, `guard.js`, finds in a session and holds Pi to."""

import os
from collections.abc import Iterable
from pathlib import Path

from ctxladder_core.agents.kit.permissions import absolute, command_regex, path_regex
from ctxladder_core.agents.pi.records import Guard, GuardRule
from ctxladder_core.conversation.permissions import Permissions, Reach, Restriction

EXTENSION = Path(__file__).with_suffix(".js")

_COMMAND_START, _COMMAND_END = r"(?:^|[\s;&|(`'\"/])", r"\s*(?:$|[\n;&|)`'\"])"


def guard_for(permissions: Permissions, restrictions: Iterable[Restriction], cwd: str) -> Guard | None:
    """None if Pi may be as it is. It has no tools for the web, so a restriction on those needs no rule."""
    rules = [GuardRule(each.reach, regex, each.asks) for each in restrictions if (regex := _regex(each, cwd))]
    return None if permissions is Permissions.UNRESTRICTED and not rules else Guard(permissions, rules)


def _regex(restriction: Restriction, cwd: str) -> str:
    reach, pattern = restriction.reach, restriction.pattern
    if reach in (Reach.READ, Reach.EDIT):
        spellings = {absolute(pattern or "/*", Path(folder)) for folder in (cwd, os.path.realpath(cwd))}
        return f"^(?:{'|'.join(map(path_regex, sorted(spellings)))})(?:/|$)"
    if reach is Reach.RUN:
        return _COMMAND_START + command_regex(pattern or "*", _COMMAND_END)
    if reach is Reach.MCP:
        return f"^mcp__{path_regex(pattern.replace('/', '__') or '*')}(?:__|$)"
    return ""
