"""Where Pi keeps its files: `<agent folder>/sessions/--<project>--/<time>_<id>.jsonl`."""

import os
import re
from pathlib import Path

from ctxladder_core.agents.kit.config import Settings, existing

_RULE_NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_LONGEST_NAME = 255


def home() -> Path:
    return _expanded(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").absolute()


def settings(cwd: Path | None = None) -> Settings:
    return Settings.read(home() / "settings.json", *([cwd / ".pi/settings.json"] if cwd else []))


def chosen_folder(cwd: Path | None = None) -> Path | None:
    """The one folder for the sessions of all projects, if the person has set one."""
    chosen = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or settings(cwd).text("sessionDir")
    return (cwd or Path.cwd()) / _expanded(chosen) if chosen else None


def project_folder(cwd: Path) -> Path:
    name = re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", os.path.realpath(cwd)))
    fitting = os.fsencode(name)[: _LONGEST_NAME - 4].decode(errors="ignore")
    return chosen_folder(cwd) or home() / "sessions" / f"--{fitting}--"


def rule_files(cwd: Path) -> list[Path]:
    """Of each folder, the client loads the first that it finds."""
    folders = (home(), *reversed(cwd.parents), cwd)
    return [path for folder in folders for path in existing(folder / name for name in _RULE_NAMES)[:1]]


def _expanded(path: str) -> Path:
    return Path.home() / path[2:] if path == "~" or path.startswith("~/") else Path(path)
