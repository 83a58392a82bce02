"""Every decision that ctxladder makes, with no model call, no network and no user interface.

The names in `__all__` are the public API. Anything else may change between releases.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctxladder_core._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # The API loads on first use, so that a screen can draw its first frame before pydantic is imported.
        api = import_module("ctxladder_core._api") if name[0] != "_" or name == "__all__" else None
        if api and (name == "__all__" or name in api.__all__):
            return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __getattr__("__all__")
