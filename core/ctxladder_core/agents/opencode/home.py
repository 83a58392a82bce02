"""Where OpenCode keeps its files. It uses the XDG folders on every system."""

import os
from pathlib import Path


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default, "opencode").absolute()


def data_folder() -> Path:
    return _folder("XDG_DATA_HOME", ".local/share")


def config_folder() -> Path:
    return _folder("XDG_CONFIG_HOME", ".config")


def state_folder() -> Path:
    return _folder("XDG_STATE_HOME", ".local/state")


def cache_folder() -> Path:
    return _folder("XDG_CACHE_HOME", ".cache")


def database() -> Path:
    return data_folder() / (os.environ.get("OPENCODE_DB") or "opencode.db")


def side_file_folders() -> list[Path]:
    return [data_folder() / name for name in ("tool-output", "shell")]


def is_side_file(name: str) -> bool:
    """Whether a path is where the client saves long output. A result is untrusted, and may name any file."""
    path = Path(os.path.realpath(name))
    return any(path.is_relative_to(os.path.realpath(folder)) for folder in side_file_folders())
