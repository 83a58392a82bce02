"""Where Claude Code keeps its files: `<config>/projects/<folder>/<uuid>.jsonl`."""

import os
import struct
from pathlib import Path

_LONGEST_FOLDER = 200


def home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()


def projects() -> Path:
    return home() / "projects"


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
