"""One visit to a session: what the inspector is asked to open."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from ctxladder_core.facade.basics import Options

Clock = Callable[[], datetime]
TabName = Literal["overview", "ladder", "inventory", "capsule", "conversation"]


@dataclass(frozen=True)
class Visit:
    path: Path
    options: Options
    note: str = ""
    """A demo's explanation."""
    tab: TabName | None = None
    """The tab to open on. By default the Overview, or with a plan the Inventory."""
    search: str = ""
    """Words to look for in the Conversation tab."""
    following: Callable[[], "Visit"] | None = None
    """Stages the demo's next scenario."""
