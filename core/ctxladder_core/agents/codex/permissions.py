"""What a thread is kept from doing, and the sandbox that holds a new one to its source's limits.

That sandbox is what both the source and Codex's own configuration allow. No file of ours switches it off.
"""

import ast
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice, product
from pathlib import Path, PurePosixPath

from ctxladder_core.agents.codex.config import (
    DENY,
    FULL_ACCESS,
    READ,
    READ_ONLY,
    WORKSPACE,
    WRITE,
    Config,
    Sandbox,
    config_for,
)
from ctxladder_core.agents.kit.config import text_of
from ctxladder_core.agents.kit.permissions import PROJECT, absolute, is_glob, unread_denials
from ctxladder_core.agents.kit.writer import ResumeRequest
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.permissions import Permissions, Reach, Restriction

OWN_PROFILE = "ctxladder"
_MOST_COMMANDS = 100
"""Of one rule, whose pattern may have several choices in each place."""


def restrictions(machine: Machine, native: Mapping[str, str], cwd: Path) -> Iterator[Restriction]:
    config = config_for(machine, cwd)
    for each in filter(None, (Sandbox.decode(native.get("sandbox")), config.sandbox)):
        yield from each.restrictions(cwd)
    for path in config.command_rules:
        yield from _of_command_rules(text_of(path))
    yield from unread_denials(config.faults, cue="permissions")


def can_hold(restriction: Restriction, cwd: Path) -> bool:
    """Any command runs unasked in the sandbox, and reads outside the project. To apply a glob, it walks all below."""
    if restriction.reach is Reach.READ:
        top = PurePosixPath(absolute(restriction.pattern or "/*", cwd)).parts[1:2]
        return restriction.pattern != PROJECT and bool(top) and not is_glob(top[0])
    return restriction.reach is not Reach.OUTSIDE and (restriction.reach is not Reach.RUN or restriction.asks)


def sandbox_for(request: ResumeRequest, config: Config) -> Sandbox | None:
    """None for an unrestricted session, which gets whatever the person has configured."""
    cwd, level = Path(request.cwd), request.permissions
    held = [each for each in request.restrictions if can_hold(each, cwd)]
    if level is Permissions.UNRESTRICTED and not any(each.reach is Reach.RUN for each in held):
        return None
    must_not_write = any(map(_stops_writes, held))
    usual = READ_ONLY if must_not_write or level.is_narrower_than(Permissions.ACCEPT_EDITS) else WORKSPACE
    wanted, allowed = usual, config.workspace if config.sandbox.is_off else config.sandbox
    if own := Sandbox.decode(request.native.get("sandbox")):
        is_too_wide = must_not_write or own.is_off or level.is_narrower_than(own.permissions(cwd))
        wanted = own.within(usual, cwd) if is_too_wide else own
        # A thread may have been given the workspace with a flag, so only a profile takes that away.
        allowed = config.sandbox if config.permission_profile or config.sandbox.is_off else config.workspace
    limits = {each.pattern: READ for each in held if each.reach is Reach.EDIT and not _stops_writes(each)}
    limits |= {each.pattern: DENY for each in held if each.reach is Reach.READ}
    is_online = not any(each.reach is Reach.FETCH for each in held)
    return wanted.within(allowed, cwd).within(Sandbox({**FULL_ACCESS.paths, **limits}, is_online), cwd)


def selecting(chosen: Sandbox, config: Config, cwd: Path) -> dict[str, str]:
    """The plainest settings that give this sandbox. `sandbox_mode` replaces the person's profile, denials and all."""
    if config.permission_profile and chosen.is_like(config.sandbox, cwd):
        return {"default_permissions": json.dumps(config.permission_profile)}
    for mode, plain in (("read-only", READ_ONLY), ("workspace-write", config.workspace)):
        if chosen.is_like(plain, cwd):
            return {"sandbox_mode": mode}
    # A profile may keep its network to some domains, which ours would not.
    chosen = Sandbox(chosen.paths, chosen.network and not config.permission_profile)
    return {"default_permissions": OWN_PROFILE, f"permissions.{OWN_PROFILE}": chosen.as_toml()}


def switching_off(request: ResumeRequest, config: Config) -> dict[str, str]:
    """The settings that take away restricted tools, which run outside the sandbox."""
    settings, tools = {}, {server: list(disabled) for server, disabled in config.mcp_servers.items()}
    for each in request.restrictions:
        if each.reach in (Reach.FETCH, Reach.WEB_SEARCH):  # Its search opens pages too.
            settings["web_search"] = "disabled"
        named, _, tool = each.pattern.partition("/")
        for server in (name for name in tools if each.reach is Reach.MCP and fnmatchcase(name, named or "*")):
            tools[server].append(tool)
            if tool and not is_glob(tool):
                settings[f"mcp_servers.{server}.disabled_tools"] = json.dumps([*filter(None, tools[server])])
            else:
                settings[f"mcp_servers.{server}.enabled"] = "false"
    return settings


def why_narrower(request: ResumeRequest, config: Config) -> str:
    """Why a session that edited its project unasked will not in Codex."""
    if rules := [
        str(each) for each in request.restrictions if _stops_writes(each) and can_hold(each, Path(request.cwd))
    ]:
        return f"only a read-only sandbox keeps this: {'; '.join(rules)}"
    if config.permission_profile:
        return f"your permission profile `{config.permission_profile}` does not allow that"
    return "its configuration neither trusts this project nor lets it write there"


def in_words(chosen: Sandbox, asks: bool, cwd: Path) -> str:
    written = [path for path, access in chosen.paths.items() if access == WRITE and not path.startswith(":")]
    where = "the project" if chosen.access(PROJECT, cwd) == WRITE else ", ".join(written)
    denied = [f"`{path}`" for path, access in chosen.paths.items() if access == DENY and not path.startswith(":")]
    parts = (
        f"runs commands in a sandbox that {f'may write in {where}' if where else 'is read-only'}",
        f"cannot read {', '.join(denied)}" if denied else "",
        "asks you before it does more" if asks else "never asks to do more",
    )
    return "; ".join(filter(None, parts))


def _stops_writes(restriction: Restriction) -> bool:
    """Whether only a read-only sandbox holds it. A glob can deny, but cannot make read-only."""
    is_a_place = restriction.pattern and not is_glob(restriction.pattern)
    return restriction.reach is Reach.RUN or (restriction.reach is Reach.EDIT and not is_a_place)


def _of_command_rules(text: str) -> Iterator[Restriction]:
    """The file is in Starlark, whose calls with literal arguments read as Python's do. Nothing in it is run."""
    calls: list[ast.Call] = []
    with suppress(SyntaxError, ValueError, RecursionError):
        calls = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    for given in ({keyword.arg: keyword.value for keyword in call.keywords} for call in calls):
        decision = getattr(given.get("decision"), "value", None)
        if decision not in ("forbidden", "prompt"):
            continue
        try:
            places = [each if isinstance(each, list) else [each] for each in ast.literal_eval(given["pattern"])]
            commands = [" ".join((*words, "*")) for words in islice(product(*places), _MOST_COMMANDS)]
        except (KeyError, TypeError, ValueError):
            yield Restriction(Reach.RUN, asks=True)
        else:
            yield from (Restriction(Reach.RUN, command, asks=decision == "prompt") for command in commands)
