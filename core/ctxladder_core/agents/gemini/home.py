"""Where Gemini CLI keeps its files: `~/.gemini/tmp/<slug>/chats/session-<time>-<start of id>.jsonl`.

A session names its project only by a hash. The slug's folder has the path in a marker, and `projects.json` has it too.
"""

import hashlib
import os
import re
from itertools import count
from pathlib import Path

from ctxladder_core.agents.kit.config import Settings
from ctxladder_core.base.files import new_file
from ctxladder_core.records.files import first_line_of

_MARKER = ".project_root"
_LONGEST_SLUG = 240


def home() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).absolute() / ".gemini"


def projects() -> Path:
    return home() / "tmp"


def project_hash(cwd: str) -> str:
    return hashlib.sha256(cwd.encode(errors="replace")).hexdigest()


def project_of(folder: Path, hashed: str) -> str:
    """The project that a folder under `projects()` is for, or else the known one that has this hash."""
    return _owner(folder) or next((path for path in _slugs() if project_hash(path) == hashed), "")


def project_folder(cwd: str) -> Path:
    """The folder that the client has for a project, or the one that it will take."""
    path, slugs = os.path.realpath(cwd), _slugs()
    if path in slugs and _owner(projects() / slugs[path]) in ("", path):
        return projects() / slugs[path]
    marked = (marker.parent for marker in sorted(projects().glob(f"*/{_MARKER}")) if _owner(marker.parent) == path)
    slug = re.sub(r"[^a-z0-9]+", "-", Path(path).name.lower()).strip("-")[:_LONGEST_SLUG] or "project"
    names = (f"{slug}-{clashes}" if clashes else slug for clashes in count())
    free = (projects() / name for name in names if name not in slugs.values() and not _owner(projects() / name))
    return next(marked, None) or next(free)


def claim(folder: Path, cwd: str) -> None:
    """Mark a folder as a project's, so that no other project of that name takes it first."""
    if not os.path.lexists(folder / _MARKER):
        with new_file(folder / _MARKER) as file:
            file.write(os.fsencode(os.path.realpath(cwd)))


def _owner(folder: Path) -> str:
    return first_line_of(folder / _MARKER).decode(errors="replace").strip()


def _slugs() -> dict[str, str]:
    slugs = Settings.read(home() / "projects.json").value("projects")
    known = slugs.items() if isinstance(slugs, dict) else ()
    return {path: slug for path, slug in known if isinstance(slug, str) and re.fullmatch(r"[a-z0-9-]{1,255}", slug)}
