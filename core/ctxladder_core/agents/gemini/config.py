"""Where Gemini CLI keeps its files, what its settings say, and what it does with a model.

A session is `~/.gemini/tmp/<slug>/chats/session-<time>-<start of id>.jsonl`, and names its project only by a hash. The
slug's folder has the path in a marker, and `projects.json` has it too.
"""

import hashlib
import os
import re
import sys
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from ctxladder_core.agents.kit.config import Settings, existing
from ctxladder_core.agents.kit.permissions import absolute
from ctxladder_core.base.files import new_file, repository_of
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.paths import is_absolute
from ctxladder_core.records.files import first_line_of
from ctxladder_core.tokens.catalogue import FULL_WINDOW, ModelWindow, window_of
from ctxladder_core.tokens.meter import ImageLimits

_MARKER = ".project_root"
_LONGEST_SLUG = 240

OVERHEAD = 10_000
_WINDOW, _GEMMA_WINDOW = 1_048_576, 256_000
_ALIASES = (None, "auto", "auto-gemini-2.5", "auto-gemini-3", "flash", "flash-lite", "pro")
_COMPACTS_AT = 0.5
_PRUNES_AT = 65_000 + OVERHEAD
"""Past 256 KiB of history, the client cuts all but the last three results to 2 kB each."""
IMAGES = ImageLimits(chars=48 * 1024, total_chars=48 * 1024)
"""Their base64 counts towards those 256 KiB, past which the client drops the older ones too."""
_SYSTEM = {"darwin": "/Library/Application Support/GeminiCli", "win32": "C:/ProgramData/gemini-cli"}


def home(machine: Machine) -> Path:
    return machine.folder("GEMINI_CLI_HOME", "") / ".gemini"


def projects(machine: Machine) -> Path:
    return home(machine) / "tmp"


def sandboxed_projects(machine: Machine) -> Path:
    """Where the client keeps them while it runs in its own sandbox."""
    return home(machine).parent / ".cache/.gemini/tmp"


def project_hash(cwd: str) -> str:
    return hashlib.sha256(cwd.encode(errors="replace")).hexdigest()


def project_files(machine: Machine, folder: Path) -> list[Path]:
    """Those that `project_of` reads."""
    return [folder / _MARKER, *([] if _owner(folder) else [home(machine) / "projects.json"])]


def project_of(machine: Machine, folder: Path, hashed: str, paths: Iterable[str] = ()) -> str:
    """The project that a folder of sessions is for, or else the one that has this hash.

    That may be one that the client knows, or lie above the current folder or one of the session's `paths`.
    """
    if owner := _owner(folder):
        return os.path.realpath(owner) if sys.platform == "win32" else owner  # That gives it back its capitals.
    starts = (machine.cwd, *(Path(path) for path in paths if is_absolute(path)))
    above = (str(each) for start in starts for each in (start, *start.parents))
    return next((path for path in chain(_slugs(machine), above) if project_hash(path) == hashed), "") if hashed else ""


def project_folder(machine: Machine, cwd: str) -> Path:
    """The folder that the client has for a project, or the one that it will take."""
    path, slugs = _registered(os.path.realpath(cwd)), _slugs(machine)
    if path in slugs and _registered(_owner(projects(machine) / slugs[path])) in ("", path):
        return projects(machine) / slugs[path]
    markers = sorted(projects(machine).glob(f"*/{_MARKER}"))
    marked = (marker.parent for marker in markers if _registered(_owner(marker.parent)) == path)
    slug = re.sub(r"[^a-z0-9]+", "-", Path(path).name.lower()).strip("-")[:_LONGEST_SLUG] or "project"
    names = (f"{slug}-{clashes}" if clashes else slug for clashes in count())
    free = (
        projects(machine) / name
        for name in names
        if name not in slugs.values() and not _owner(projects(machine) / name)
    )
    return next(marked, None) or next(free)


def claim(folder: Path, cwd: str) -> None:
    """Mark a folder as a project's, so that no other project of that name takes it first."""
    if not os.path.lexists(folder / _MARKER):
        with new_file(folder / _MARKER) as file:
            file.write(os.fsencode(_registered(os.path.realpath(cwd))))


def _registered(project: str) -> str:
    """As the client writes a project's path down."""
    return project.lower() if sys.platform == "win32" else project


def _owner(folder: Path) -> str:
    return first_line_of(folder / _MARKER).decode(errors="replace").strip()


def _slugs(machine: Machine) -> dict[str, str]:
    slugs = Settings.read(home(machine) / "projects.json").value("projects")
    known = slugs.items() if isinstance(slugs, dict) else ()
    return {path: slug for path, slug in known if isinstance(slug, str) and re.fullmatch(r"[a-z0-9-]{1,255}", slug)}


def settings(machine: Machine, cwd: Path) -> Settings:
    system = _system_settings(machine)
    defaults = Path(machine.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.parent / "system-defaults.json")
    return Settings.read(defaults, home(machine) / "settings.json", cwd / ".gemini/settings.json", system)


def own_policies(machine: Machine, cwd: Path) -> list[Path]:
    """The files and folders of the person's policies."""
    return [Path(absolute(machine.expand(each), cwd)) for each in settings(machine, cwd).all_texts("policyPaths")] or [
        home(machine) / "policies"
    ]


def admin_policies(machine: Machine, cwd: Path) -> list[Path]:
    named = (Path(absolute(machine.expand(each), cwd)) for each in settings(machine, cwd).all_texts("adminPolicyPaths"))
    return [_system_settings(machine).with_name("policies"), *named]


def default_model(machine: Machine, cwd: Path) -> str | None:
    """With none, the client chooses a Gemini model for each prompt."""
    return machine.environ.get("GEMINI_MODEL") or settings(machine, cwd).text("model", "name") or None


def window(model: str | None) -> ModelWindow:
    """With an alias, the client chooses among models that all have the same."""
    if model in _ALIASES or window_of(model).tokens == FULL_WINDOW:
        return ModelWindow(_WINDOW)
    return ModelWindow(_GEMMA_WINDOW) if model and model.startswith("gemma-4") else window_of(model)


def compacts_at(machine: Machine, cwd: Path, window: int) -> int:
    share = settings(machine, cwd).value("model", "compressionThreshold")
    return min(_PRUNES_AT, int(window * (share if type(share) in (int, float) and 0 < share <= 1 else _COMPACTS_AT)))


def rule_files(machine: Machine, cwd: Path) -> list[Path]:
    """The person's own, and those from the repository's root down to `cwd`."""
    names = (*settings(machine, cwd).texts("context", "fileName"), "GEMINI.md")
    root = repository_of(cwd) or cwd
    folders = (home(machine), *(folder for folder in reversed(cwd.parents) if folder.is_relative_to(root)), cwd)
    return existing(folder / name for folder in folders for name in names)


def _system_settings(machine: Machine) -> Path:
    usual = Path(_SYSTEM.get(sys.platform, "/etc/gemini-cli"), "settings.json")
    return Path(machine.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or usual)
