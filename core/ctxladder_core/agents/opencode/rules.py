"""The files of standing instructions that OpenCode loads by itself."""

import glob
import os
from pathlib import Path

from ctxladder_core.agents.opencode import home
from ctxladder_core.agents.opencode.config import Config, folders_above, is_set
from ctxladder_core.agents.opencode.records import Version
from ctxladder_core.base.files import repository_of


def rule_files(version: Version, cwd: Path) -> list[Path]:
    above = folders_above(str(cwd))
    root = repository_of(cwd) if above else None
    project = above[: above.index(root) + 1 if root else 1]
    own = _of_v1(project if root else above) if version is Version.V1 else _of_v2(above, project)
    patterns = Config(str(cwd)).settings.all_texts("instructions")
    named = (path for pattern in patterns for path in _matches(pattern, project))
    return list(dict.fromkeys((*own, *_existing(*named))))


def _of_v1(project: list[Path]) -> list[Path]:
    """One file of the person's own, and the project's files of the first name that it has."""
    reads_claude = not (is_set("OPENCODE_DISABLE_CLAUDE_CODE") or is_set("OPENCODE_DISABLE_CLAUDE_CODE_PROMPT"))
    personal = [home.config_folder() / "AGENTS.md", *([Path.home() / ".claude/CLAUDE.md"] if reads_claude else [])]
    names = ("AGENTS.md", *(["CLAUDE.md"] if reads_claude else []), "CONTEXT.md")
    by_name = (_existing(*(folder / name for folder in project)) for name in names)
    return [*_existing(*personal)[:1], *next(filter(None, by_name), [])]


def _of_v2(above: list[Path], project: list[Path]) -> list[Path]:
    """Only AGENTS.md: up to the home, or outside that up to the project's root."""
    folders = above[: above.index(Path.home()) + 1] if Path.home() in above else project
    return _existing(*(folder / "AGENTS.md" for folder in (home.config_folder(), *folders)))


def _matches(pattern: str, project: list[Path]) -> list[Path]:
    """Of an absolute pattern only the last part is one, so that none walks the whole disk."""
    path = Path.home() / pattern[2:] if pattern.startswith("~/") else Path(pattern)
    folders, inside = ([path.parent], path.name) if path.is_absolute() else (project, pattern)
    recursive = not path.is_absolute()
    found = ((folder, glob.glob(inside, root_dir=folder, recursive=recursive)) for folder in folders)  # noqa: PTH207
    return [folder / name for folder, names in found for name in sorted(names)]


def _existing(*paths: Path) -> list[Path]:
    return list(filter(os.path.isfile, paths))
