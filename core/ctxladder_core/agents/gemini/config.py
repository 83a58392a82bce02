"""What Gemini CLI's settings say, and what it does with a model."""

import os
import sys
from pathlib import Path

from ctxladder_core.agents.gemini.home import home
from ctxladder_core.agents.kit.config import Settings, existing
from ctxladder_core.agents.kit.permissions import absolute
from ctxladder_core.base.files import repository_of
from ctxladder_core.tokens.catalogue import Maker, look_up, maker_of
from ctxladder_core.tokens.meter import ImageLimits

OVERHEAD = 10_000
_GEMMA_WINDOW = 256_000
_ALIASES = (None, "auto", "auto-gemini-2.5", "auto-gemini-3", "flash", "flash-lite", "pro")
_COMPACTS_AT = 0.5
_PRUNES_AT = 65_000 + OVERHEAD
"""Past 256 KiB of history, the client cuts all but the last three results to 2 kB each."""
IMAGES = ImageLimits(chars=48 * 1024, total_chars=48 * 1024)
"""Their base64 counts towards those 256 KiB, past which the client drops the older ones too."""
_SYSTEM = {"darwin": "/Library/Application Support/GeminiCli", "win32": "C:/ProgramData/gemini-cli"}


def settings(cwd: Path) -> Settings:
    system = _system_settings()
    defaults = Path(os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system.parent / "system-defaults.json")
    return Settings.read(defaults, home() / "settings.json", cwd / ".gemini/settings.json", system)


def own_policies(cwd: Path) -> list[Path]:
    """The files and folders of the person's policies."""
    return [Path(absolute(each, cwd)) for each in settings(cwd).all_texts("policyPaths")] or [home() / "policies"]


def admin_policies(cwd: Path) -> list[Path]:
    named = (Path(absolute(each, cwd)) for each in settings(cwd).all_texts("adminPolicyPaths"))
    return [_system_settings().with_name("policies"), *named]


def default_model(cwd: Path) -> str | None:
    """With none, the client chooses a Gemini model for each prompt."""
    return os.environ.get("GEMINI_MODEL") or settings(cwd).text("model", "name") or None


def window_of(model: str | None) -> int | None:
    if model in _ALIASES or maker_of(model) is Maker.GOOGLE:
        return look_up(model, Maker.GOOGLE).window
    return _GEMMA_WINDOW if model and model.startswith("gemma-4") else None


def compacts_at(cwd: Path, window: int) -> int:
    share = settings(cwd).value("model", "compressionThreshold")
    return min(_PRUNES_AT, int(window * (share if type(share) in (int, float) and 0 < share <= 1 else _COMPACTS_AT)))


def rule_files(cwd: Path) -> list[Path]:
    """The person's own, and those from the repository's root down to `cwd`."""
    names = (*settings(cwd).texts("context", "fileName"), "GEMINI.md")
    root = repository_of(cwd) or cwd
    folders = (home(), *(folder for folder in reversed(cwd.parents) if folder.is_relative_to(root)), cwd)
    return existing(folder / name for folder in folders for name in names)


def _system_settings() -> Path:
    usual = Path(_SYSTEM.get(sys.platform, "/etc/gemini-cli"), "settings.json")
    return Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or usual)
