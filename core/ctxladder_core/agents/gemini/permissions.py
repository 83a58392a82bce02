"""Gemini CLI's policies as restrictions, and restrictions as a policy."""

import json
import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ctxladder_core.agents.gemini import config
from ctxladder_core.agents.kit.config import Settings, existing, read_toml
from ctxladder_core.agents.kit.permissions import (
    PROJECT,
    command_regex,
    literal_regex,
    path_regex,
    protecting,
    unread_denials,
)
from ctxladder_core.agents.kit.writer import ResumeRequest
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.paths import is_absolute
from ctxladder_core.conversation.permissions import Reach, Restriction

_SHELL = "run_shell_command"
_TOOLS = {
    Reach.READ: ("read_file",),
    Reach.EDIT: ("replace", "write_file"),
    Reach.RUN: (_SHELL,),
    Reach.FETCH: ("web_fetch",),
    Reach.WEB_SEARCH: ("google_web_search",),
    Reach.MCP: ("mcp_*",),
}
_REACH_OF = {tool: reach for reach, tools in _TOOLS.items() for tool in tools} | {
    "ReadFileTool": Reach.READ,
    "EditTool": Reach.EDIT,
    "WriteFileTool": Reach.EDIT,
    "ShellTool": Reach.RUN,
    "WebFetchTool": Reach.FETCH,
    "WebSearchTool": Reach.WEB_SEARCH,
}
_SEARCHING = ("grep_search", "read_many_files")
"""They may come upon any file."""
_DENY, _ASK = 999, 998
"""The highest priorities, so that ours win over what the person allows in general."""
_SLASH = re.compile(r'\[\^?/"?\]|/')
"""A slash of a regex, alone or in one of our classes. A class that excludes it may match more, which is safe."""
_ANY_SLASH = {"/": r"[/\\]{1,2}", '[/"]': r'[/\\"]'}


def restrictions(machine: Machine, cwd: Path) -> Iterator[Restriction]:
    settings = config.settings(machine, cwd)
    if core := settings.texts("tools", "core"):
        listed = {_REACH_OF.get(each.partition("(")[0]) for each in core} | {Reach.READ, Reach.MCP}
        yield from (Restriction(reach) for reach in _TOOLS if reach not in listed)
        if Reach.RUN in listed and Reach.RUN not in map(_REACH_OF.get, core):  # Only some commands are listed.
            yield Restriction(Reach.RUN, asks=True)
    for excluded in settings.all_texts("tools", "exclude"):
        tool, _, command = excluded.removesuffix(")").partition("(")
        if reach := _REACH_OF.get(tool):
            yield Restriction(reach, f"{command} *" if command and reach is Reach.RUN else "")
    for place in (*config.own_policies(machine, cwd), *config.admin_policies(machine, cwd)):
        for path in existing([place, *sorted(place.glob("*.toml"))]):
            stated = read_toml(path, faults := dict[Path, str]()).get("rule")
            yield from unread_denials([path] if faults else [])
            rules = [Settings((each,)) for each in stated] if isinstance(stated, list) else []
            has_exceptions = any(rule.text("decision") == "allow" for rule in rules)
            for rule in rules:
                yield from _of_rule(rule, path, has_exceptions)


def as_policy(request: ResumeRequest) -> str:
    """The text of a policy file, which is empty if none is needed. The client never leaves the project by itself."""
    restrictions = [each for each in request.restrictions if each.reach in _TOOLS]
    rules = [_as_rule(each, Path(request.cwd)) for each in (*restrictions, *protecting(request))]
    reaches = {each.reach for each in request.restrictions}
    if Reach.READ in reaches:
        rules.append(_asking(Reach.READ) | {"toolName": _SEARCHING})
    if reaches & {Reach.READ, Reach.EDIT, Reach.FETCH, Reach.OUTSIDE}:
        rules.append(_as_rule(Restriction(Reach.RUN, asks=True), Path(request.cwd)))
    as_toml = partial(json.dumps, ensure_ascii=False)
    tables = ("".join(f"{key} = {as_toml(value)}\n" for key, value in rule.items()) for rule in rules)
    return "\n".join(f"[[rule]]\n{table}" for table in tables)


def _of_rule(rule: Settings, path: Path, has_exceptions: bool) -> Iterator[Restriction]:
    """Of a rule with a regular expression, only asking about all that its tool does is sure to hold."""
    decision, modes = rule.text("decision"), rule.texts("modes")
    if decision not in ("deny", "ask_user") or modes == ["plan"] or rule.value("interactive") is False:
        return
    asks, tools = decision == "ask_user", rule.texts("toolName")
    if server := rule.text("mcpName"):
        names = (server if tool == "*" else f"{server}/{tool}" for tool in tools or ["*"])
        yield from (Restriction(Reach.MCP, "" if name == "*" else name, asks) for name in names)
    elif prefixes := rule.texts("commandPrefix"):
        yield from (Restriction(Reach.RUN, f"{prefix.strip()} *", asks) for prefix in prefixes)
    else:
        is_partial = bool(rule.text("argsPattern") or rule.text("commandRegex"))
        for reach in _TOOLS if "*" in tools else filter(None, map(_REACH_OF.get, tools or [_SHELL])):
            if is_partial and reach is Reach.READ:
                yield Restriction(Reach.UNKNOWN, f"a rule on reading files in {path}")
            else:
                yield Restriction(reach, asks=asks or is_partial or has_exceptions)


def _as_rule(restriction: Restriction, cwd: Path) -> dict[str, object]:
    reach, pattern = restriction.reach, restriction.pattern
    rule = _asking(reach) if restriction.asks else {"decision": "deny", "priority": _DENY}
    tools = (*_TOOLS[reach], *(_TOOLS[Reach.EDIT] if reach is Reach.READ and not restriction.asks else ()))
    rule["toolName"] = tools if tools[1:] else tools[0]
    if reach is Reach.MCP and pattern:
        server, _, tool = pattern.partition("/")
        rule |= {"mcpName": server, "toolName": tool or "*"}
    elif reach is Reach.RUN and (pattern or restriction.asks):
        # Under a rule that asks and has no pattern, the client still runs `cat` and its like.
        rule["commandRegex"] = command_regex(pattern or "*", '"')
    elif reach is Reach.FETCH and pattern:
        rule["argsPattern"] = literal_regex(pattern)
    elif pattern not in ("", PROJECT):
        rule["argsPattern"] = _with_any_slash(f'"file_path":"{_in_any_case(_any_spelling(pattern, cwd))}[/"]')
    return rule


def _asking(reach: Reach) -> dict[str, object]:
    """Plan mode denies all but reading, and a rule that asks would lift that."""
    modes = {} if reach is Reach.READ else {"modes": ["default", "autoEdit", "yolo"]}
    return {"decision": "ask_user", "priority": _ASK, **modes}


def _any_spelling(pattern: str, cwd: Path) -> str:
    """The client matches a path as the model wrote it. So this matches at any depth below the project."""
    if is_absolute(pattern):
        common = next(
            each for each in (cwd, *cwd.parents, *Path(pattern).parents[-1:]) if Path(pattern).is_relative_to(each)
        )
        return f'(|[^"]*/){path_regex(Path(pattern).relative_to(common).as_posix())}'
    folders = dict.fromkeys(literal_regex(each.as_posix()) for each in (cwd, Path(os.path.realpath(cwd))))
    starts = ("", '[^/"][^"]*/', *(f"{folder}/{below}" for folder in folders for below in ("", '[^"]*/')))
    return f"({'|'.join(starts)}){path_regex(pattern.removeprefix('**/'))}"


def _in_any_case(regex: str) -> str:
    """The other systems open a file by its name in any case, and a policy's pattern takes no flags."""
    if sys.platform == "linux":
        return regex
    return "".join(f"[{each.lower()}{each.upper()}]" if each.lower() != each.upper() else each for each in regex)


def _with_any_slash(regex: str) -> str:
    """On Windows the model may write backslashes, which are doubled in the JSON that the client matches."""
    return _SLASH.sub(lambda found: _ANY_SLASH.get(found[0], found[0]), regex) if sys.platform == "win32" else regex
