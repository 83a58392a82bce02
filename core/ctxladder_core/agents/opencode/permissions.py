"""What a session may do without asking, and the rules that hold a new one to its source's mode and restrictions.

The client allows everything unless a rule says otherwise. It looks at the configuration's rules, then at the
agent's, then at the session's, and the last that matches wins. So a session's rule can widen the configuration's,
and ours are only ever made from those, narrowed.

In its patterns `*` is any text, slashes too. 1.x matches a path from the repository's root, or from `/` with none;
2.x from the session's folder, and whole if it lies outside the project.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from msgspec import Struct

from ctxladder_core.agents.kit.permissions import (
    OWN_COMMANDS,
    PROJECT,
    absolute,
    in_project,
    protecting,
    unread_denials,
)
from ctxladder_core.agents.kit.writer import ResumeRequest
from ctxladder_core.agents.opencode.config import Config, side_file_folders
from ctxladder_core.agents.opencode.records import StoredRule, Version
from ctxladder_core.base.files import repository_of
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.paths import is_absolute
from ctxladder_core.conversation.permissions import Permissions, Reach, Restriction
from ctxladder_core.records.decoding import JsonObject

BUILT_IN_AGENTS = BUILD_AGENT, PLAN_AGENT = "build", "plan"
EFFECTS = DENY, ASK, ALLOW = "deny", "ask", "allow"
"""From the narrowest to the widest."""
ACTIONS = EDIT, SHELL, SUBAGENT, FETCH, WEB_SEARCH = "edit", "shell", "subagent", "webfetch", "websearch"
V1_ACTIONS = {SHELL: "bash", SUBAGENT: "task"}

_FROM_V1 = {old: new for new, old in V1_ACTIONS.items()}
OUTSIDE = "external_directory"
# A subagent does not inherit a rule that asks, and there is no sandbox to keep a command inside the project.
_ASK_FIRST = dict.fromkeys((SHELL, SUBAGENT, FETCH, WEB_SEARCH, OUTSIDE), ASK)
_WIDEST = {
    Permissions.PLAN: {EDIT: ASK, **_ASK_FIRST},
    Permissions.READ_ONLY: {EDIT: DENY, **_ASK_FIRST},
    Permissions.ASK: {EDIT: ASK, **_ASK_FIRST},
    Permissions.ACCEPT_EDITS: _ASK_FIRST,
}


_READ, _SEARCHING = "read", ("grep", "lsp")
_ACTION_OF = {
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


class Rule(NamedTuple):
    action: str
    resource: str
    effect: str

    def record(self, version: Version) -> JsonObject:
        if version is Version.V2:
            return self._asdict()
        return {"permission": V1_ACTIONS.get(self.action, self.action), "pattern": self.resource, "action": self.effect}


class Mode(Struct, frozen=True):
    """A session's agent, in OpenCode's sense of `build` or `plan`, and its own rules."""

    agent: str = ""
    rules: tuple[Rule, ...] = ()

    def as_settings(self) -> dict[str, str]:
        return {"agent": self.agent, "rules": msgspec.json.encode(self.rules).decode()}

    @classmethod
    def from_settings(cls, settings: Mapping[str, str]) -> Self:
        """Rules that do not decode, as in a lineage that was edited, count as one that asks about everything."""
        try:
            rules = msgspec.json.decode(settings.get("rules", "[]"), type=tuple[Rule, ...])
        except ValueError:
            rules = (Rule("*", "*", ASK),)
        return cls(settings.get("agent", ""), tuple(_rule(*rule) for rule in rules))


def rules_of(stored: Iterable[StoredRule]) -> tuple[Rule, ...]:
    return tuple(
        _rule(each.action, each.resource, each.effect)
        if each.effect
        else _rule(each.permission, each.pattern, each.action)
        for each in stored
    )


def default_agent(config: Config) -> str:
    return config.settings.text("default_agent") or BUILD_AGENT


def level_of(mode: Mode, config: Config) -> Permissions:
    if mode.agent == PLAN_AGENT:
        return Permissions.PLAN
    rules = _in_force(mode, config)
    # An agent that the configuration does not describe is defined in Markdown, with rules that we have not read.
    is_described = mode.agent in ("", *BUILT_IN_AGENTS) or config.describes(mode.agent)
    edits = _narrower(_effect(rules, EDIT), ALLOW if is_described else ASK)
    if edits != ALLOW:
        return Permissions.ASK if edits == ASK else Permissions.READ_ONLY
    # A session with any rule on these is not left to whatever another agent's configuration allows.
    is_free = all(rule.effect == ALLOW for action in (EDIT, SHELL, OUTSIDE) for rule in _applying(rules, action))
    return Permissions.UNRESTRICTED if is_free else Permissions.ACCEPT_EDITS


def held_to(level: Permissions, mode: Mode, config: Config) -> Mode:
    """`mode`, with whatever keeps it from doing more unasked than `level` allows."""
    if level is Permissions.UNRESTRICTED:
        return mode
    mode = Mode(PLAN_AGENT, mode.rules) if level is Permissions.PLAN else mode
    servers = {_mcp_action(server, "*"): ASK for server in config.mcp_servers()}
    for action, widest in (_WIDEST[level] | servers).items():
        mode = _narrowed(mode, Rule(action, "*", widest), config)
    return mode


def _narrowed(mode: Mode, rule: Rule, config: Config) -> Mode:
    """`mode`, held to one more rule. A denial that this would override is repeated after it."""
    rules = _in_force(mode, config)
    own = [each._replace(action=rule.action) for each in _applying(rules, rule.action)]
    if rule.resource == "*":
        added = [each._replace(effect=_narrower(each.effect, rule.effect)) for each in own]
        added += _ways_back(config.machine, rule.action, own) if rule.effect == ASK else []
        if all(each in added for each in own):
            return mode
    elif rule.effect == ASK and _effect(rules, rule.action, rule.resource) == DENY:
        return mode
    else:
        added = [rule, *(each for each in own[1:] if each.effect == DENY)]
    # The action may stand for all the tools of a server.
    within = (each for each in rules if each.action != rule.action and fnmatchcase(each.action, rule.action))
    added += [each for each in within if each.effect == DENY]
    return Mode(mode.agent, (*(each for each in mode.rules if each not in added), *added))


def _mcp_action(server: str, tool: str) -> str:
    return re.sub(r"[^\w*-]", "_", f"{server}_{tool}", flags=re.ASCII)


def _ways_back(machine: Machine, action: str, rules: list[Rule]) -> Iterator[Rule]:
    """Getting removed text back needs no approval if it would not have, unless it is redirected into a file."""
    side_files = [f"{folder}/*" for folder in side_file_folders(machine)] if action == OUTSIDE else []
    for resource in OWN_COMMANDS if action == SHELL else side_files:
        if _effect(rules, action, resource) == ALLOW:
            yield Rule(action, resource, ALLOW)
            yield from [Rule(action, f"{resource}>*", ASK)] if action == SHELL else []


def _in_force(mode: Mode, config: Config) -> list[Rule]:
    agent = mode.agent or default_agent(config)
    stated = config.of_agent(agent, "permission", "permissions")
    tools = (item for table in config.of_agent(agent, "tools") if isinstance(table, dict) for item in table.items())
    switched_off = [
        _rule(EDIT if tool in ("write", "patch") else tool, "*", DENY) for tool, is_on in tools if is_on is False
    ]
    built_in = [
        Rule("*", "*", ALLOW),
        *([Rule(EDIT, "*", DENY)] if agent == PLAN_AGENT else []),
    ]
    return [*built_in, *switched_off, *(rule for each in stated for rule in _configured(each)), *mode.rules]


def _configured(stated: Any) -> Iterator[Rule]:
    """A list of rules; or one effect for everything, for each action, or for each resource of an action."""
    if isinstance(stated, list):
        for each in stated:
            if isinstance(each, dict):
                yield _rule(each.get("action"), each.get("resource"), each.get("effect"))
        return
    for action, effects in stated.items() if isinstance(stated, dict) else [("*", stated)]:
        for resource, effect in effects.items() if isinstance(effects, dict) else [("*", effects)]:
            yield _rule(action, resource, effect)


def _rule(action: object, resource: object, effect: object) -> Rule:
    return Rule(_FROM_V1.get(str(action), str(action)), str(resource), str(effect) if effect in EFFECTS else ASK)


def _applying(rules: list[Rule], action: str) -> list[Rule]:
    """The rules for an action, from the last one that covers every resource."""
    matching = [rule for rule in rules if fnmatchcase(action, rule.action)]
    return matching[max(at for at, rule in enumerate(matching) if rule.resource == "*") :]


def _effect(rules: list[Rule], action: str, resource: str = "*") -> str:
    return [rule.effect for rule in _applying(rules, action) if fnmatchcase(resource, rule.resource)][-1]


def _narrower(first: str, second: str) -> str:
    return min(first, second, key=EFFECTS.index)


def restrictions_of(mode: Mode, config: Config, cwd: Path) -> Iterator[Restriction]:
    yield from unread_denials(config.files_without_settings())
    rules = _in_force(mode, config)
    for reach, action in _ACTION_OF.items():
        own = _applying(rules, action)
        for place, rule in enumerate(own):
            if rule.effect == ALLOW or _is_mode(rule, action, mode):
                continue
            # Others cannot make an exception to a denial. To ask keeps the rule, and lets the person make it.
            exceptions = (later for later in own[place:] if later.effect != DENY)
            asks = rule.effect == ASK or any(fnmatchcase(each.resource, rule.resource) for each in exceptions)
            is_a_place = reach is Reach.OUTSIDE and rule.resource != "*"
            yield Restriction(
                Reach.READ if is_a_place else reach, _pattern(config.machine, reach, rule.resource, cwd), asks
            )
    # The client asks about these by itself, which holds only if a command cannot read them unasked.
    if _applying(rules, SHELL)[0].effect != ALLOW and _applying(rules, _READ) == rules[:1]:
        yield from (Restriction(Reach.READ, pattern, asks=True) for pattern in ("**/*.env", "**/*.env.*"))
    for server in config.mcp_servers():
        prefix = _mcp_action(server, "")
        for rule in rules:
            if rule.effect == DENY and rule.action.startswith(prefix):
                yield Restriction(Reach.MCP, f"{server}/{rule.action.removeprefix(prefix)}".removesuffix("/*"))


def restricted(mode: Mode, request: ResumeRequest, config: Config, version: Version) -> Mode:
    """`mode`, with the rules that hold it to the restrictions of the request."""
    for each in (*(() if request.own else protecting(request)), *request.restrictions):  # Its own rules come along.
        for rule in _as_rules(each, config, version, Path(request.cwd)):
            mode = _narrowed(mode, rule, config)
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
        yield from (Rule(_mcp_action(server, tool or "*"), "*", effect) for server in servers)
    elif reach in (Reach.READ, Reach.EDIT):
        resources = _resources(pattern, version, cwd)
        yield from (
            Rule(action, each, effect) for action in dict.fromkeys((_ACTION_OF[reach], EDIT)) for each in resources
        )
        # Their rules are on what is looked for, not on where.
        yield from (Rule(action, "*", ASK) for action in _SEARCHING if reach is Reach.READ)
    elif reach in _ACTION_OF:
        yield Rule(_ACTION_OF[reach], f"*{pattern}*" if reach is Reach.FETCH and pattern else pattern or "*", effect)


def _pattern(machine: Machine, reach: Reach, resource: str, cwd: Path) -> str:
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
    return in_project(machine.expand(glob), cwd if glob.startswith("**/") else repository_of(cwd) or cwd, cwd)


def _resources(pattern: str, version: Version, cwd: Path) -> list[str]:
    if pattern in ("", PROJECT):
        return ["*"]
    start = cwd if version is Version.V2 else repository_of(cwd) or Path(cwd.anchor)
    whole = absolute(pattern, cwd)
    paths = {_relative(whole, start), *([whole] if is_absolute(pattern) else [])}
    if not is_absolute(pattern):  # The client may know the folder by its real name.
        paths.add(_relative(absolute(pattern, cwd.resolve()), start.resolve()))
    for _ in range(_MOST_FORKS):  # `**/` may stand for no folder at all.
        paths = {path.replace("**/", folders, 1) for path in paths for folders in ("", "*/")}
    plain = {_CLASS.sub("?", path.replace("**/", "*").replace("**", "*")) for path in paths}
    return [resource for path in sorted(plain) for resource in (path, f"{path}/*")]


def _relative(path: str, start: Path) -> str:
    """There is no way from one of Windows's drives to another."""
    return Path(os.path.relpath(path, start)).as_posix() if Path(path).drive == start.drive else path
