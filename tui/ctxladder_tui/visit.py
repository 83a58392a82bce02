"""One visit to a session: what the inspector is asked to open."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ctxladder_core.facade.basics import Options

Clock = Callable[[], datetime]


@dataclass(frozen=True)
class Visit:
    path: Path
    options: Options
    note: str = ""
    """A demo's explanation."""
    export_folder: Path | None = None
    """Where exports go, if not to their client: a demo must not add to anyone's sessions."""
