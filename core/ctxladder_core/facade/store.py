"""What exports removed."""

from ctxladder_core.store.texts import Store

__all__ = ["Store"]
