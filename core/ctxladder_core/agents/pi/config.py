"""Where Pi keeps its files, and what its configuration says. It names a model as `provider/id`.

A session is `<agent folder>/sessions/--<project>--/<time>_<id>.jsonl`.
"""

import os
import re
from pathlib import Path

from ctxladder_core.agents.kit.config import Settings, as_name, existing
from ctxladder_core.agents.kit.tools import objects_at
from ctxladder_core.base.machine import Machine

_RULE_NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_CATALOGUE = "node_modules/@earendil-works/pi-ai/dist/providers/data"
_LONGEST_NAME = 255

_UNSTATED_WINDOW = 128_000
_RESERVED_TOKENS = 16_384


def home(machine: Machine) -> Path:
    return machine.cwd / machine.expand(machine.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")


def settings(machine: Machine, cwd: Path | None = None) -> Settings:
    return Settings.read(home(machine) / "settings.json", *([cwd / ".pi/settings.json"] if cwd else []))


def chosen_folder(machine: Machine, cwd: Path | None = None) -> Path | None:
    """The one folder for the sessions of all projects, if the person has set one."""
    chosen = machine.environ.get("PI_CODING_AGENT_SESSION_DIR") or settings(machine, cwd).text("sessionDir")
    return (cwd or machine.cwd) / machine.expand(chosen) if chosen else None


def project_folder(machine: Machine, cwd: Path) -> Path:
    name = re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", os.path.realpath(cwd)))
    fitting = os.fsencode(name)[: _LONGEST_NAME - 4].decode(errors="ignore")
    return chosen_folder(machine, cwd) or home(machine) / "sessions" / f"--{fitting}--"


def rule_files(machine: Machine, cwd: Path) -> list[Path]:
    """Of each folder, the client loads the first that it finds."""
    folders = (home(machine), *reversed(cwd.parents), cwd)
    return [path for folder in folders for path in existing(folder / name for name in _RULE_NAMES)[:1]]


def default_model(machine: Machine, cwd: Path) -> str | None:
    chosen = settings(machine, cwd)
    provider, model = chosen.text("defaultProvider"), chosen.text("defaultModel")
    return f"{provider}/{model}" if provider and model else model or None


def configured_window(machine: Machine, model: str | None) -> int | None:
    """The window of a model that the person has described, or else of one in the client's catalogue."""
    if not model:
        return None
    described = Settings.read(home(machine) / "models.json").value("providers")
    saved = Settings.read(home(machine) / "models-store.json").value()
    return _smallest_window(described, model) or _smallest_window(saved, model) or _installed_window(machine, model)


def _installed_window(machine: Machine, model: str) -> int | None:
    """The catalogue that comes with the client is a file for each provider, in the package that holds its models."""
    provider, _, own_id = model.partition("/")
    program = machine.program("pi")
    if not (program and as_name(provider)):
        return None
    files = existing(folder / _CATALOGUE / f"{provider}.json" for folder in Path(os.path.realpath(program)).parents)
    by_api = Settings(tuple(models for _, models in Settings.read(*files[:1]).items()))
    return by_api.count(f"chat:{own_id}", "contextWindow")


def compacts_at(machine: Machine, cwd: Path, window: int) -> int | None:
    chosen = settings(machine, cwd)
    if chosen.value("compaction", "enabled") is False:
        return None
    room = window - (chosen.count("compaction", "reserveTokens") or _RESERVED_TOKENS)
    # In a window that small it compacts whatever it is given.
    return room if room > 0 else None


def _smallest_window(providers: object, model: str) -> int | None:
    """A name without its provider may be that of several models."""
    if not isinstance(providers, dict):
        return None
    named, _, own_id = model.partition("/")
    places = [(providers[named], own_id)] if named in providers else [(each, model) for each in providers.values()]
    return min(filter(None, (_window(each, name) for each, name in places if isinstance(each, dict))), default=None)


def _window(provider: dict[str, object], model: str) -> int | None:
    described = tuple(each for each in objects_at(provider, "models") if each.get("id") == model)
    stated = Settings((provider,)).count("modelOverrides", model, "contextWindow")
    return stated or Settings(described).count("contextWindow") or (_UNSTATED_WINDOW if described else None)
