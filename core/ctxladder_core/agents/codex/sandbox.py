"""What Codex's commands may read and write, however a rollout or the configuration states it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, Self

import msgspec

from ctxladder_core.agents.kit.config import Settings
from ctxladder_core.agents.kit.permissions import PROJECT, absolute, in_project, is_glob
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.permissions import Permissions, Reach, Restriction

ACCESS = DENY, READ, WRITE = "deny", "read", "write"
"""From the narrowest to the widest."""
_ROOT, _TEMPORARY = ":root", (":slash_tmp", ":tmpdir")
_SPECIAL = (_ROOT, ":minimal", *_TEMPORARY)
_PROJECT_ROOTS = (":workspace_roots", ":project_roots")
_ALWAYS_PROTECTED = (".git", ".agents", ".codex")
"""The client keeps these read-only in every folder that may be written."""


class Sandbox(msgspec.Struct, frozen=True):
    paths: Mapping[str, str]
    """The access to each special place, and to each path as a restriction has it. The longest path that fits wins."""
    network: bool = False

    def access(self, path: str, cwd: Path) -> str:
        if path in self.paths or path in _SPECIAL:
            return self.paths.get(path) or self.paths.get(_ROOT, DENY)
        stated = {absolute(each, cwd): access for each, access in self.paths.items() if each not in _SPECIAL}
        place = PurePosixPath(absolute(path, cwd))
        return next(
            (stated[each] for each in map(str, (place, *place.parents)) if each in stated), self.access(_ROOT, cwd)
        )

    def within(self, other: "Sandbox", cwd: Path) -> "Sandbox":
        """What both allow."""
        both = {
            path: min(self.access(path, cwd), other.access(path, cwd), key=ACCESS.index)
            for path in (*self.paths, *other.paths)
        }
        return Sandbox(both, self.network and other.network)

    def is_like(self, other: "Sandbox", cwd: Path) -> bool:
        same = (self.access(path, cwd) == other.access(path, cwd) for path in (*self.paths, *other.paths))
        return self.network == other.network and all(same)

    @property
    def is_off(self) -> bool:
        return self.paths.get(_ROOT) == WRITE

    def permissions(self, cwd: Path) -> Permissions:
        """One that may write only in some folders counts as asking, which every other agent can hold it to."""
        if self.access(PROJECT, cwd) == WRITE:
            return Permissions.ACCEPT_EDITS
        return Permissions.ASK if WRITE in self.paths.values() else Permissions.READ_ONLY

    def restrictions(self, cwd: Path) -> Iterator[Restriction]:
        """What holds for every file outside the project is left out: the other agents ask before they go there."""
        project = self.access(PROJECT, cwd)
        if project == DENY:
            yield Restriction(Reach.READ, PROJECT, asks=True)
        for path, access in self.paths.items():
            if path in _SPECIAL or cwd.is_relative_to(absolute(path, cwd)):
                continue
            if access == DENY:
                yield Restriction(Reach.READ, path)
            elif access == READ and project == WRITE and not path.startswith("/"):
                yield Restriction(Reach.EDIT, path, asks=True)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def decode(cls, text: str | None) -> Self | None:
        with suppress(ValueError):
            sandbox = msgspec.json.decode(text or "", type=cls)
            return sandbox if {*sandbox.paths.values()} <= {*ACCESS} else None
        return None

    def as_toml(self) -> str:
        """As an inline profile."""
        stated = dict(self._stated())
        inside = {path: stated.pop(path) for path in list(stated) if path not in _SPECIAL and not path.startswith("/")}
        files = stated | ({_PROJECT_ROOTS[0]: inside} if inside else {})
        return _inline({"filesystem": files, "network": {"enabled": self.network}})

    def as_record(self, cwd: Path) -> dict[str, Any]:
        """As a rollout's `permission_profile`."""
        entries = [{"path": _recorded_path(path, cwd), "access": access} for path, access in self._stated()]
        files = {"type": "restricted", "entries": entries}
        return {"type": "managed", "file_system": files, "network": "enabled" if self.network else "restricted"}

    def _stated(self) -> Iterator[tuple[str, str]]:
        """What is not listed is denied already. Unlike a path, a glob does not cover what lies below it."""
        for path, access in self.paths.items():
            if path not in _SPECIAL or access != DENY:
                yield path, access
            if is_glob(path):
                yield f"{path}/**", access


READ_ONLY = Sandbox({_ROOT: READ})
WORKSPACE = Sandbox({_ROOT: READ, PROJECT: WRITE, **dict.fromkeys(_TEMPORARY, WRITE)})
FULL_ACCESS = Sandbox({_ROOT: WRITE}, network=True)
BUILT_IN_PROFILES = {":read-only": READ_ONLY, ":workspace": WORKSPACE, ":danger-full-access": FULL_ACCESS}
MODES = {
    "read-only": READ_ONLY,
    "workspace-write": WORKSPACE,
    "danger-full-access": FULL_ACCESS,
    "external-sandbox": WORKSPACE,
}


def of_workspace(machine: Machine, options: Settings, cwd: Path) -> Sandbox:
    """`workspace-write`, with the options that a rollout's policy and `sandbox_workspace_write` share."""
    roots = map(machine.expand, options.texts("writable_roots"))
    paths = dict(WORKSPACE.paths) | {in_project(root, cwd, cwd): WRITE for root in roots}
    for place, key in zip(_TEMPORARY, ("exclude_slash_tmp", "exclude_tmpdir_env_var"), strict=True):
        if options.value(key) is True:
            del paths[place]
    return Sandbox(paths, options.value("network_access") is True)


def of_record(machine: Machine, profile: Settings, cwd: Path) -> Sandbox:
    """A rollout's `permission_profile`."""
    if profile.text("type") in ("disabled", "external") or profile.text("file_system", "type") == "unrestricted":
        return FULL_ACCESS if profile.text("type") == "disabled" else WORKSPACE
    entries = profile.value("file_system", "entries")
    paths: dict[str, str] = {}
    for entry in (Settings((each,)) for each in (entries if isinstance(entries, list) else ())):
        special = entry.text("path", "value", "kind")
        path = f":{special}" if special else entry.text("path", "path") or entry.text("path", "pattern")
        paths |= _entry(machine, path, entry.text("path", "value", "subpath"), entry.text("access"), [cwd], cwd)
    own = {path: how for path, how in paths.items() if how != READ or Path(path).name not in _ALWAYS_PROTECTED}
    return Sandbox(own or READ_ONLY.paths, profile.text("network") == "enabled")


def of_profile(machine: Machine, name: str, settings: Settings, cwd: Path) -> Sandbox:
    """A profile of the configuration, with those that it extends."""
    chain: list[str] = []
    while name and name not in (*chain, *BUILT_IN_PROFILES):
        chain.insert(0, name)
        name = settings.text("permissions", name, "extends")
    base = BUILT_IN_PROFILES.get(name, Sandbox({}))
    profile = Settings(tuple(layer for each in chain for layer in settings.values("permissions", each)))
    named = (machine.expand(root) for root, is_on in profile.items("workspace_roots") if is_on)
    roots = [cwd, *(Path(absolute(root, cwd)) for root in named)]
    paths = dict(base.paths)
    for path, stated in profile.items("filesystem"):
        for subpath, access in stated.items() if isinstance(stated, dict) else [("", stated)]:
            paths |= _entry(machine, path, subpath, access, roots, cwd) if isinstance(access, str) else {}
    network = profile.value("network", "enabled")
    return Sandbox(paths or READ_ONLY.paths, base.network if network is None else network is True)


def _entry(machine: Machine, path: str, subpath: str, access: str, roots: list[Path], cwd: Path) -> dict[str, str]:
    access = access if access in ACCESS else DENY
    if path in _SPECIAL:
        return {path: access}
    named = [] if path[:1] in ("", ":") else [Path(absolute(machine.expand(path), cwd))]
    return {
        in_project(machine.expand(subpath), base, cwd): access for base in (roots if path in _PROJECT_ROOTS else named)
    }


def _recorded_path(path: str, cwd: Path) -> dict[str, Any]:
    if path in _SPECIAL:
        return {"type": "special", "value": {"kind": path[1:]}}
    whole = (cwd / path).as_posix()
    return {"type": "glob_pattern", "pattern": whole} if is_glob(path) else {"type": "path", "path": whole}


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{_inline(key)}={_inline(each)}' for key, each in value.items())}}}"
    return json.dumps(value, ensure_ascii=False)
