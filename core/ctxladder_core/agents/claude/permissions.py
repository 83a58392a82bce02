"""Claude Code's permission rules and custom agents as restrictions, and restrictions as its rules."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ctxladder_core.agents.claude.config import home, managed_folder, settings_files
from ctxladder_core.agents.kit.config import Settings, existing, text_of
from ctxladder_core.agents.kit.permissions import OWN_COMMANDS, PROJECT, absolute, in_project, unread_denials
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.permissions import Reach, Restriction

ALLOW_RULES = tuple(f"Bash({command})" for command in OWN_COMMANDS)
"""All that a model may do unasked because of us."""

_TOOLS = {
    Reach.READ: ("Read",),
    Reach.EDIT: ("Edit", "Write", "MultiEdit"),
    Reach.RUN: ("Bash", "PowerShell"),
    Reach.FETCH: ("WebFetch",),
    Reach.WEB_SEARCH: ("WebSearch",),
}
"""The other tools reach nothing but through these."""
_REACH_OF = {tool: reach for reach, tools in _TOOLS.items() for tool in tools}
_MCP = "mcp__"
_BUILT_IN_AGENTS = {
    "claude": (),
    "general-purpose": (),
    "Explore": (Restriction(Reach.EDIT),),
    "Plan": (Restriction(Reach.EDIT),),
}
_RULE_IN_A_LIST = re.compile(r"[\w*][\w*-]*+(?:\([^()]*+\))?")
_DRIVE = re.compile(r"^/([A-Za-z])/")
"""In its rules, `C:` is `/c`."""


def restrictions(machine: Machine, native: Mapping[str, str], cwd: Path) -> Iterator[Restriction]:
    files, own = settings_files(machine, cwd), home(machine)
    if is_sandboxed := Settings.read(*files).value("sandbox", "enabled") is True:
        yield Restriction(Reach.FETCH, asks=True)
    for path in files:
        settings = Settings.read(path)
        yield from () if settings.value() else unread_denials([path])
        anchor = own if path.parent == own else path.parent.parent if path.parent.name == ".claude" else cwd
        for key in ("deny", "ask"):
            for rule in settings.texts("permissions", key):
                yield from _of_rule(machine, rule, anchor, cwd, asks=key == "ask")
        if is_sandboxed:
            for key, reach in (("denyRead", Reach.READ), ("denyWrite", Reach.EDIT)):
                for pattern in settings.texts("sandbox", "filesystem", key):
                    yield Restriction(reach, in_project(machine.expand(pattern.replace("//", "/")), anchor, cwd))
    if agent := native.get("agent"):
        yield from _of_agent(machine, agent, cwd)


def as_settings(restrictions: Iterable[Restriction], cwd: Path) -> str:
    """The JSON of `--settings`, whose rules add to the person's own."""
    rules: dict[str, list[str]] = {}
    for each in (each for each in restrictions if each.reach is not Reach.OUTSIDE):  # It asks about that by itself.
        rules.setdefault("ask" if each.asks else "deny", []).extend(_as_rules(each, cwd))
        if each.reach is Reach.READ:  # `grep -r` and `cat .e*` run unasked, and read past a rule.
            rules.setdefault("ask", []).extend(_as_rules(Restriction(Reach.RUN), cwd))
    return json.dumps({"permissions": {key: list(dict.fromkeys(each)) for key, each in rules.items()}})


def agent_file(machine: Machine, name: str, cwd: Path) -> Path | None:
    """The definition of a custom agent. Its name is in the file, which may lie in any subfolder."""
    folders = (
        managed_folder(machine) / ".claude",
        *(above / ".claude" for above in (cwd, *cwd.parents)),
        home(machine),
    )
    for folder in folders:
        files = sorted(Path(parent, file) for parent, _, names in os.walk(folder / "agents") for file in names)
        for path in existing(file for file in files if file.suffix == ".md"):
            if (_front_matter(path).get("name", "").strip("\"' \n") or path.stem) == name:
                return path
    return None


def finds_agent(machine: Machine, name: str, cwd: Path) -> bool:
    """Whether the client will find it. A name with a colon is a plugin's."""
    return name in _BUILT_IN_AGENTS or ":" in name or agent_file(machine, name, cwd) is not None


def unknown_agent(name: str) -> Restriction:
    return Restriction(Reach.UNKNOWN, f"the tools of Claude Code's agent `{clip(name, 80)}`, whose file was not found")


def _of_agent(machine: Machine, name: str, cwd: Path) -> Iterator[Restriction]:
    if (path := agent_file(machine, name, cwd)) is None:
        yield from _BUILT_IN_AGENTS.get(name, (unknown_agent(name),))
        return
    fields = _front_matter(path)
    for rule in _RULE_IN_A_LIST.findall(fields.get("disallowedTools", "")):
        yield from _of_rule(machine, rule, cwd, cwd, asks=False)
    listed = _RULE_IN_A_LIST.findall(fields["tools"]) if fields.get("tools", "").strip() else ["*"]
    if "*" not in listed:
        tools = {rule.partition("(")[0] for rule in listed} | ({"Read"} if {"Grep", "Bash"} & {*listed} else set())
        yield from (Restriction(reach) for reach, names in _TOOLS.items() if tools.isdisjoint(names))
        yield Restriction(Reach.MCP, asks=any(tool.startswith(_MCP) for tool in tools))


def _front_matter(path: Path) -> dict[str, str]:
    """Each key with its lines. The client also takes what is not YAML, such as a colon in a description."""
    lines, fields, key = iter(text_of(path).lstrip().splitlines()), dict[str, str](), ""
    for line in lines if next(lines, "").strip() == "---" else ():
        if line.strip() == "---":
            break
        if line[:1].isalpha():
            key, _, line = line.partition(":")
        fields[key] = f"{fields.get(key, '')}{line.partition(' #')[0]}\n"
    return fields


def _of_rule(machine: Machine, rule: str, anchor: Path, cwd: Path, asks: bool) -> list[Restriction]:
    tool, _, pattern = (part.strip() for part in rule.strip().removesuffix(")").partition("("))
    if tool == "*":
        return [Restriction(reach, asks=asks) for reach in (*_TOOLS, Reach.MCP)]
    if tool.startswith(_MCP):
        names = tool.removeprefix(_MCP).removesuffix("__*").replace("__", "/", 1)
        return [Restriction(Reach.MCP, "" if names == "*" else names, asks)]
    reach = _REACH_OF.get(tool)
    if reach is None or pattern.startswith("!"):  # An exception to another rule, which is safe to go without.
        return []
    if pattern in ("", "*"):
        if tool == "PowerShell" and sys.platform != "win32":  # That only hides a second shell.
            return []
        pattern = ""
    elif reach is Reach.RUN:
        pattern = f"{pattern[:-2]} *" if pattern.endswith(":*") else pattern
    elif reach is Reach.FETCH:
        pattern = pattern.removeprefix("domain:").lstrip("*.")
    else:
        pattern = _path(machine, pattern, anchor, cwd)
    return [Restriction(reach, pattern, asks)]


def _path(machine: Machine, pattern: str, anchor: Path, cwd: Path) -> str:
    """`//` is the root and `/` the anchor of the settings. As in `.gitignore`, a lone name matches at any depth."""
    if pattern.startswith("/"):
        path = _DRIVE.sub(lambda drive: f"{drive[1].upper()}:/", pattern[1:]) if cwd.drive else pattern[1:]
        return in_project(path, anchor, cwd)
    relative = in_project(machine.expand(pattern), cwd, cwd)
    is_name = "/" not in relative and relative != PROJECT and not pattern.startswith("~")
    return f"**/{relative}" if is_name else relative


def _as_rules(restriction: Restriction, cwd: Path) -> list[str]:
    reach, pattern = restriction.reach, restriction.pattern
    if reach is Reach.MCP:
        return [_MCP + (pattern.replace("/", "__") or "*")]
    if reach in (Reach.READ, Reach.EDIT):
        drive, rest = os.path.splitdrive(absolute(pattern, cwd) if pattern else "/*")
        pattern = f"//{drive[0].lower()}{rest}" if drive.endswith(":") else f"/{drive}{rest}"
    elif reach is Reach.FETCH and pattern:
        pattern = f"domain:{pattern}"
    tools = _TOOLS[reach] if reach is Reach.RUN and sys.platform == "win32" else _TOOLS[reach][:1]
    return [f"{tool}({pattern})" if pattern else tool for tool in tools]
