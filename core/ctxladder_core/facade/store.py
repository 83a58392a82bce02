"""What exports removed."""

from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.recalling import Lines, numbered_lines, recalled, revealed

__all__ = ["Lines", "Store", "numbered_lines", "recalled", "revealed"]
