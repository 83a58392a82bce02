"""The files of standing instructions that Claude Code loads at the start of a session."""

import os
import re
from pathlib import Path

from ctxladder_core.agents.claude.config import config_for
from ctxladder_core.agents.claude.home import home
from ctxladder_core.agents.kit.config import existing, text_of

_LOCAL_FILE = "CLAUDE.local.md"
_OWN_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", _LOCAL_FILE)
_COMMON_FILES = ("AGENTS.md", ".claude/AGENTS.md")
_FOR_SOME_PATHS = re.compile(r"---[^\S\n]*\n(?:(?!---)[^\n]*\n)*?paths:")
_CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<!\S)@([^\s#\0]+)")
_DEEPEST_IMPORT = 5


def rule_files(cwd: Path, only_shared: bool = False) -> list[Path]:
    folders = [*reversed(cwd.parents), cwd]
    personal = [*existing([home() / "CLAUDE.md"]), *_general_rules(home())]
    has_own = set(existing(folder / name for folder in folders for name in _OWN_FILES)) - set(personal)
    names = _OWN_FILES if has_own and not config_for(cwd).reads_both_rule_files else _OWN_FILES + _COMMON_FILES
    project = [
        path
        for folder in folders
        for path in (*existing(folder / name for name in names), *_general_rules(folder / ".claude"))
    ]
    if only_shared:
        personal, project = [], [path for path in project if path.name != _LOCAL_FILE and path not in personal]
    # The client asks before it follows a project's import out of the folder, and we cannot know the answer.
    return existing([*_with_imports(personal, Path(cwd.anchor)), *_with_imports(project, cwd)])


def _general_rules(folder: Path) -> list[Path]:
    """A rule for some paths is loaded only once the model touches one."""
    found = sorted(Path(parent, name) for parent, _, names in os.walk(folder / "rules") for name in names)
    return [path for path in existing(found) if path.suffix == ".md" and not _FOR_SOME_PATHS.match(text_of(path))]


def _with_imports(files: list[Path], within: Path) -> list[Path]:
    found, newest = list(files), files
    for _ in range(_DEEPEST_IMPORT):
        named = existing(path for file in newest for path in _imports(file))
        newest = [path for path in named if path not in found and path.resolve().is_relative_to(within.resolve())]
        found += newest
    return found


def _imports(file: Path) -> list[Path]:
    names = _IMPORT.findall(_CODE.sub("", text_of(file)))
    return [
        Path(os.path.normpath(Path.home() / name[2:] if name[:2] == "~/" else file.parent / name)) for name in names
    ]
