"""Where Claude Code keeps its files, what its settings say about a session in one folder, and the rules that it loads.

A transcript is `<config>/projects/<folder>/<uuid>.jsonl`.
"""

import os
import re
import struct
import sys
from pathlib import Path

from msgspec import Struct

from ctxladder_core.agents.kit.config import Settings, as_name, existing, text_of
from ctxladder_core.base.files import main_checkout, repository_of
from ctxladder_core.base.machine import Machine

_LONGEST_FOLDER = 200

_MANAGED = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
_YES = ("1", "true", "yes", "on")
_LOCAL_FILE = "CLAUDE.local.md"
_OWN_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", _LOCAL_FILE)
_COMMON_FILES = ("AGENTS.md", ".claude/AGENTS.md")
_FOR_SOME_PATHS = re.compile(r"---[^\S\n]*\n(?:(?!---)[^\n]*\n)*?paths:")
_CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<!\S)@([^\s#\0]+)")
_DEEPEST_IMPORT = 5


def home(machine: Machine) -> Path:
    return machine.folder("CLAUDE_CONFIG_DIR", ".claude")


def projects(machine: Machine) -> Path:
    return home(machine) / "projects"


def project_folder(cwd: str) -> str:
    """The client's name for a project's folder. It can hold no separator, whatever `cwd` is."""
    units = [unit for (unit,) in struct.iter_unpack("<H", cwd.encode("utf-16-le", "surrogatepass"))]
    name = "".join(chr(unit) if unit < 128 and chr(unit).isalnum() else "-" for unit in units)
    if len(name) <= _LONGEST_FOLDER:
        return name
    code = 0
    for unit in units:
        code = (31 * code + unit) % 2**32
    code, digits = min(code, 2**32 - code), ""
    while code:
        code, digit = divmod(code, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_FOLDER]}-{digits or 0}"


class Config(Struct, frozen=True):
    model: str | None
    permission_mode: str
    allows_long_window: bool
    window_limit: int | None
    """The window to which it keeps, whatever the model could take."""
    compacts_at_percent: int | None
    reads_both_rule_files: bool


def config_for(machine: Machine, cwd: Path) -> Config:
    files = Settings.read(*settings_files(machine, cwd))

    def variable(name: str) -> str:
        return str(files.value("env", name) or machine.environ.get(name, ""))

    def number(name: str) -> int | None:
        text = variable(name)
        return int(text) or None if text.isdecimal() and len(text) < 10 else None

    model = as_name(variable("ANTHROPIC_MODEL") or files.text("model"))
    limits = (
        number("CLAUDE_CODE_AUTO_COMPACT_WINDOW") or files.count("autoCompactWindow"),
        number("CLAUDE_CODE_MAX_CONTEXT_TOKENS"),
    )
    rule_files = files.text("pluginConfigs", "agents-md@builtin", "options", "instructionFiles")
    return Config(
        model=None if model == "default" else model,
        permission_mode=files.text("permissions", "defaultMode"),
        allows_long_window=variable("CLAUDE_CODE_DISABLE_1M_CONTEXT").lower() not in _YES,
        window_limit=min(filter(None, limits), default=None),
        compacts_at_percent=number("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"),
        reads_both_rule_files=rule_files == "claude-md-and-agents-md",
    )


def settings_path(machine: Machine) -> Path:
    return home(machine) / "settings.json"


def managed_folder(machine: Machine) -> Path:
    return Path(
        machine.environ.get("CLAUDE_CODE_MANAGED_SETTINGS_PATH") or _MANAGED.get(sys.platform, "/etc/claude-code")
    )


def settings_files(machine: Machine, cwd: Path) -> list[Path]:
    """In the order in which they override each other. The last is the client's copy of an organisation's settings."""
    root = repository_of(cwd) or cwd
    local = (folder / ".claude/settings.local.json" for folder in dict.fromkeys((cwd, root, main_checkout(root))))
    managed = (
        managed_folder(machine) / "managed-settings.json",
        *sorted(managed_folder(machine).glob("managed-settings.d/*.json")),
    )
    return [
        settings_path(machine),
        cwd / ".claude/settings.json",
        *local,
        *managed,
        home(machine) / "remote-settings.json",
    ]


def rule_files(machine: Machine, cwd: Path, only_shared: bool = False) -> list[Path]:
    folders = [*reversed(cwd.parents), cwd]
    personal = [*existing([home(machine) / "CLAUDE.md"]), *_general_rules(home(machine))]
    has_own = set(existing(folder / name for folder in folders for name in _OWN_FILES)) - set(personal)
    names = _OWN_FILES if has_own and not config_for(machine, cwd).reads_both_rule_files else _OWN_FILES + _COMMON_FILES
    project = [
        path
        for folder in folders
        for path in (*existing(folder / name for name in names), *_general_rules(folder / ".claude"))
    ]
    if only_shared:
        personal, project = [], [path for path in project if path.name != _LOCAL_FILE and path not in personal]
    # The client asks before it follows a project's import out of the folder, and we cannot know the answer.
    return existing([*_with_imports(machine, personal, Path(cwd.anchor)), *_with_imports(machine, project, cwd)])


def _general_rules(folder: Path) -> list[Path]:
    """A rule for some paths is loaded only once the model touches one."""
    found = sorted(Path(parent, name) for parent, _, names in os.walk(folder / "rules") for name in names)
    return [path for path in existing(found) if path.suffix == ".md" and not _FOR_SOME_PATHS.match(text_of(path))]


def _with_imports(machine: Machine, files: list[Path], within: Path) -> list[Path]:
    found, newest = list(files), files
    for _ in range(_DEEPEST_IMPORT):
        named = existing(path for file in newest for path in _imports(machine, file))
        newest = [path for path in named if path not in found and path.resolve().is_relative_to(within.resolve())]
        found += newest
    return found


def _imports(machine: Machine, file: Path) -> list[Path]:
    names = _IMPORT.findall(_CODE.sub("", text_of(file)))
    return [Path(os.path.normpath(file.parent / machine.expand(name))) for name in names]
