"""Puts our hooks and status line into the agents, or takes them out.

The agents install the plugin themselves, with commands that the caller runs between `begin` and `finish`. Those
commands rewrite the settings too, and drop what they find invalid. So there are two copies of each settings file.
The *latest* is on disk while a command runs, and what the file lacks of it afterwards is put back: at once, or by the
next run if this one is killed. The *first* is kept until the removal: if nothing else has changed by then, the file
gets its very bytes back.
"""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ctxladder_core.agents import sources_on
from ctxladder_core.agents.agent import PLUGIN, Agent
from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import make_folders, new_file, read_document, reporting_writes
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.shells import in_a_hook
from ctxladder_core.records.decoding import JsonObject

_HOOK_SECONDS = 30
_OFFERED = "setup-offered"
_ABSENT = b"absent\n"
"""Stands for the first text of a file that did not exist. No settings that we accept can have it."""


class SettingChange(Document):
    key: str
    before: object
    after: object


class AgentSetup(Document):
    agent: str
    title: str
    commands: list[list[str]]
    settings_file: str | None
    changes: list[SettingChange]
    note: str


class Setup:
    def __init__(self, program: str, remove: bool, machine: Machine) -> None:
        """`program` is the path of our own command. Raises InputError if an agent's settings cannot be understood."""
        self._program, self._remove = program, remove
        self._folder = machine.data_folder / "setup" / "v1"
        self.plugin_folder = self._folder / "marketplace"
        self.plugin_files = _plugin_files(program)
        self._agents = [agent for agent in sources_on(machine) if agent.plugin_verbs]
        self._settings = [(agent, path) for agent in self._agents if (path := agent.settings_file())]
        self.kept_copies: list[Path] = []
        """After a removal, the first copies that hold something which the settings no longer do."""
        self.agents = list(map(self._plan, self._agents))

    def begin(self) -> None:
        self._mend()
        if self._remove:
            return
        for _, path in self._settings:
            if not self._first_copy(path).exists():
                _write(self._first_copy(path), _read(path))
        for name, content in self.plugin_files.items():
            _write(self.plugin_folder / name, _encoded(content))

    @contextmanager
    def guarding_settings(self) -> Iterator[None]:
        """Run each of the agents' commands in this. However it ends, the settings hold all that they held."""
        for _, path in self._settings:
            _write(self._latest_copy(path), _read(path))
        try:
            yield
        finally:
            self._mend()

    def finish(self, all_succeeded: bool) -> None:
        for agent, path in self._settings:
            self._write_settings(agent, path)
            if self._remove:
                self._release_first_copy(agent, path)
        # The plugin stays while another account uses it, or an agent has failed to let go of it.
        if self._remove and all_succeeded and self._folder.exists() and not any(self._folder.glob("settings-*")):
            with reporting_writes(self._folder):
                shutil.rmtree(self._folder.parent)

    def _plan(self, agent: Agent[Any]) -> AgentSetup:
        path = agent.settings_file()
        assert agent.program and agent.plugin_verbs
        plugin, (install, uninstall), ours = [agent.program, "plugin"], agent.plugin_verbs, f"{PLUGIN}@{PLUGIN}"
        if self._remove:
            commands = [[*plugin, uninstall, ours], [*plugin, "marketplace", "remove", PLUGIN]]
        else:
            commands = [[*plugin, "marketplace", "add", str(self.plugin_folder)], [*plugin, install, ours]]
        return AgentSetup(
            agent=agent.name,
            title=agent.title,
            commands=[] if self._remove and not self.plugin_folder.exists() else commands,
            settings_file=str(path) if path else None,
            changes=list(_changes(*self._before_and_after(agent, path))) if path else [],
            note="" if self._remove else agent.first_use,
        )

    def _before_and_after(self, agent: Agent[Any], path: Path) -> tuple[JsonObject, JsonObject]:
        with _understanding(path):
            now, whole = _parsed(_read(path)), self._mended(agent, path)
            if self._remove:
                copy = self._first_copy(path)
                return now, agent.without_ours(whole, _parsed(_read(copy)) if copy.exists() else None)
            return now, agent.with_ours(whole, self._program)

    def _mended(self, agent: Agent[Any], path: Path) -> JsonObject:
        """The settings, with whatever a command has dropped from them."""
        latest = agent.without_plugin(_parsed(_read(self._latest_copy(path))))
        whole: JsonObject = put_back(latest, _parsed(_read(path)))
        return whole

    def _mend(self) -> None:
        for agent, path in self._settings:
            if self._latest_copy(path).exists():
                with _understanding(path):
                    if (whole := self._mended(agent, path)) != _parsed(_read(path)):
                        _write(path, _encoded(whole))
                self._latest_copy(path).unlink()

    def _release_first_copy(self, agent: Agent[Any], path: Path) -> None:
        """What the settings lack of it, the person may have deleted; or a command did, under an earlier release."""
        copy = self._first_copy(path)
        first, now = _read(copy), _parsed(_read(path))
        if not holds_all(now, agent.without_plugin(_parsed(first))):
            kept = path.with_name(f"{path.name}.before-ctxladder-{hashlib.sha256(first).hexdigest()[:8]}")
            _write(kept, first)
            self.kept_copies.append(kept)
        copy.unlink(missing_ok=True)

    def _write_settings(self, agent: Agent[Any], path: Path) -> None:
        (before, after), copy = self._before_and_after(agent, path), self._first_copy(path)
        if self._remove and copy.exists() and after == _parsed(first := _read(copy)):
            if first == _ABSENT:
                path.resolve().unlink(missing_ok=True)
            elif first != _read(path):
                _write(path, first)
        elif after != before:
            _write(path, _encoded(after))

    def _first_copy(self, settings: Path) -> Path:
        """One person may have several accounts, each with its own settings."""
        return self._folder / f"settings-{hashlib.sha256(bytes(settings)).hexdigest()[:16]}"

    def _latest_copy(self, settings: Path) -> Path:
        return self._first_copy(settings).with_suffix(".latest")


def is_due_to_be_offered(machine: Machine) -> bool:
    """Neither offered nor run before. The mark is in the cache, since losing it costs one line on one screen."""
    return not any(map(os.path.lexists, (machine.cache_folder / _OFFERED, machine.data_folder / "setup")))


def remember_the_offer(machine: Machine) -> None:
    with suppress(OSError):
        make_folders(machine.cache_folder)
        (machine.cache_folder / _OFFERED).touch(0o600)


def _plugin_files(program: str) -> dict[str, JsonObject]:
    """One folder that both agents install."""
    # If the program is replaced, its status of 2 would block the agent. Windows's shells share no way to hide that.
    command = f"{in_a_hook(program)} hook{'' if sys.platform == 'win32' else ' || true'}"
    handlers = [{"type": "command", "command": command, "timeout": _HOOK_SECONDS}]
    about = {"name": PLUGIN, "description": "Warns of a full window, a low quota or work that has moved on."}
    return {
        ".claude-plugin/marketplace.json": {
            "name": PLUGIN,
            "owner": {"name": PLUGIN},
            "plugins": [about | {"source": "./plugin"}],
        },
        "plugin/.claude-plugin/plugin.json": about,
        "plugin/hooks/hooks.json": {
            "hooks": {
                "SessionStart": [{"matcher": "compact|resume", "hooks": handlers}],
                "UserPromptSubmit": [{"hooks": handlers}],
                "Stop": [{"hooks": handlers}],
            }
        },
    }


def _changes(before: JsonObject, after: JsonObject, within: str = "") -> Iterator[SettingChange]:
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if old != new and isinstance(old or {}, dict) and isinstance(new or {}, dict):
            yield from _changes(old or {}, new or {}, f"{within}{key}.")
        elif old != new:
            yield SettingChange(key=f"{within}{key}", before=old, after=new)


@contextmanager
def _understanding(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise InputError("BAD_SETTINGS", f"{path}: not understood, so it is left as it is: {error}") from None


def _read(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError("UNREADABLE", f"{path}: is not a regular file")
    return read_document(path, bytes) if path.exists() else _ABSENT


def _parsed(data: bytes) -> JsonObject:
    settings = {} if data == _ABSENT or not data.strip() else json.loads(data)
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    return settings


def _encoded(content: JsonObject) -> bytes:
    return json.dumps(content, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _write(path: Path, data: bytes) -> None:
    """A link stays a link, and a file keeps its mode."""
    path = path.resolve()
    with reporting_writes(path):
        make_folders(path.parent)
        mode = path.stat().st_mode if path.exists() else 0o600
        with new_file(path, overwrite=True) as file:
            file.write(data)
        path.chmod(mode)


def put_back(before: Any, now: Any) -> Any:
    """`now`, with all of `before` that it lacks, in the old order. What has been added or changed since stays."""
    if isinstance(before, dict) and isinstance(now, dict):
        return before | {key: put_back(before[key], value) if key in before else value for key, value in now.items()}
    if isinstance(before, list) and isinstance(now, list):
        return before + [item for item in now if not any(_is_rest_of(old, item) for old in before)]
    # A program may respell a value in the type that it expects.
    return now if type(now) is type(before) else before


def holds_all(now: Any, before: Any) -> bool:
    """Whether nothing of `before` is missing. A value that has been changed is not."""
    if isinstance(before, dict) and isinstance(now, dict):
        return all(key in now and holds_all(now[key], value) for key, value in before.items())
    if isinstance(before, list) and isinstance(now, list):
        return all(item in now for item in before)
    return True


def _is_rest_of(old: Any, item: Any) -> bool:
    return type(old) is type(item) and bool(put_back(old, item) == old)
