"""OpenCode's rules as restrictions, and restrictions as its rules.

In its patterns `*` is any text, slashes too. 1.x matches a path from the repository's root, or from `/` with none;
2.x from the session's folder, and whole if it lies outside the project.
"""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from ctxladder_core.agents.kit.permissions import PROJECT, absolute, in_project, protecting, unread_denials
from ctxladder_core.agents.opencode.config import Config
from ctxladder_core.agents.opencode.permissions import (
    ALLOW,
    ASK,
    DENY,
    EDIT,
    FETCH,
    OUTSIDE,
    PLAN_AGENT,
    SHELL,
    SUBAGENT,
    WEB_SEARCH,
    Mode,
    Rule,
    applying,
    in_force,
    mcp_action,
    narrowed,
)
from ctxladder_core.agents.opencode.records import Version
from ctxladder_core.agents.sink import ResumeRequest
from ctxladder_core.base.files import repository_of
from ctxladder_core.conversation.permissions import Reach, Restriction

_READ, _SEARCHING = "read", ("grep", "lsp")
_ACTIONS = {
    Reach.READ: _READ,
    Reach.EDIT: EDIT,
    Reach.RUN: SHELL,
    Reach.FETCH: FETCH,
    Reach.WEB_SEARCH: WEB_SEARCH,
    Reach.OUTSIDE: OUTSIDE,
}
_HOST = re.compile(r"(?:[\w*]{1,10}://)?[*.]*+([\w-]++(?:\.[\w-]++)++)")
_CLASS = re.compile(r"\[[^\]/]{1,100}\]")
_MOST_FORKS = 3


def restrictions_of(mode: Mode, config: Config, cwd: Path) -> Iterator[Restriction]:
    yield from unread_denials(config.files_without_settings())
    rules = in_force(mode, config)
    for reach, action in _ACTIONS.items():
        own = applying(rules, action)
        for place, rule in enumerate(own):
            if rule.effect == ALLOW or _is_mode(rule, action, mode):
                continue
            # Others cannot make an exception to a denial. To ask keeps the rule, and lets the person make it.
            exceptions = (later for later in own[place:] if later.effect != DENY)
            asks = rule.effect == ASK or any(fnmatchcase(each.resource, rule.resource) for each in exceptions)
            is_a_place = reach is Reach.OUTSIDE and rule.resource != "*"
            yield Restriction(Reach.READ if is_a_place else reach, _pattern(reach, rule.resource, cwd), asks)
    # The client asks about these by itself, which holds only if a command cannot read them unasked.
    if applying(rules, SHELL)[0].effect != ALLOW and applying(rules, _READ) == rules[:1]:
        yield from (Restriction(Reach.READ, pattern, asks=True) for pattern in ("**/*.env", "**/*.env.*"))
    for server in config.mcp_servers():
        prefix = mcp_action(server, "")
        for rule in rules:
            if rule.effect == DENY and rule.action.startswith(prefix):
                yield Restriction(Reach.MCP, f"{server}/{rule.action.removeprefix(prefix)}".removesuffix("/*"))


def restricted(mode: Mode, request: ResumeRequest, config: Config, version: Version) -> Mode:
    """`mode`, with the rules that hold it to the restrictions of the request."""
    for each in (*(() if request.own else protecting(request)), *request.restrictions):  # Its own rules come along.
        for rule in _as_rules(each, config, version, Path(request.cwd)):
            mode = narrowed(mode, rule, config)
    return mode


def _is_mode(rule: Rule, action: str, mode: Mode) -> bool:
    """To ask about everything, about all edits or commands, or before leaving the project is a mode. So is to plan."""
    if rule.effect == ASK:
        return rule.resource == "*" and (rule.action == "*" or action in (EDIT, SHELL, OUTSIDE))
    return (action, rule.resource, mode.agent) == (EDIT, "*", PLAN_AGENT)


def _as_rules(restriction: Restriction, config: Config, version: Version, cwd: Path) -> Iterator[Rule]:
    reach, pattern, effect = restriction.reach, restriction.pattern, ASK if restriction.asks else DENY
    yield Rule(SUBAGENT, "*", ASK)  # It does not inherit every rule.
    if reach is Reach.MCP:
        named, _, tool = pattern.partition("/")
        servers = (server for server in config.mcp_servers() if fnmatchcase(server, named or "*"))
        yield from (Rule(mcp_action(server, tool or "*"), "*", effect) for server in servers)
    elif reach in (Reach.READ, Reach.EDIT):
        resources = _resources(pattern, version, cwd)
        yield from (
            Rule(action, each, effect) for action in dict.fromkeys((_ACTIONS[reach], EDIT)) for each in resources
        )
        # Their rules are on what is looked for, not on where.
        yield from (Rule(action, "*", ASK) for action in _SEARCHING if reach is Reach.READ)
    elif reach in _ACTIONS:
        yield Rule(_ACTIONS[reach], f"*{pattern}*" if reach is Reach.FETCH and pattern else pattern or "*", effect)


def _pattern(reach: Reach, resource: str, cwd: Path) -> str:
    if resource == "*" or reach is Reach.WEB_SEARCH:
        return ""
    if reach is Reach.RUN:
        return resource
    if reach is Reach.FETCH:
        return host[1] if (host := _HOST.match(resource)) else ""
    parts = resource.replace("$HOME", "~", 1).split("/")
    glob = "/".join(
        "**" if not part.strip("*") and part else f"**/{part}" if part[:1] == "*" else part for part in parts
    )
    return in_project(glob, cwd if glob.startswith("**/") else repository_of(cwd) or cwd, cwd)


def _resources(pattern: str, version: Version, cwd: Path) -> list[str]:
    if pattern in ("", PROJECT):
        return ["*"]
    start = cwd if version is Version.V2 else repository_of(cwd) or Path(cwd.anchor)
    whole = absolute(pattern, cwd)
    paths = {os.path.relpath(whole, start), *([whole] if pattern.startswith("/") else [])}
    if not pattern.startswith("/"):  # The client may know the folder by its real name.
        paths.add(os.path.relpath(absolute(pattern, cwd.resolve()), start.resolve()))
    for _ in range(_MOST_FORKS):  # `**/` may stand for no folder at all.
        paths = {path.replace("**/", folders, 1) for path in paths for folders in ("", "*/")}
    plain = {_CLASS.sub("?", path.replace("**/", "*").replace("**", "*")) for path in paths}
    return [resource for path in sorted(plain) for resource in (path, f"{path}/*")]
