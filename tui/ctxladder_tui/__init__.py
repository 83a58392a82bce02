"""The command line and the Textual app. They draw and print what the core decides.

Here is only what is set for the whole process. Each setting is here because a benchmark shows its gain.
"""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = 10_000, 1, 10_000


def tune_for_a_command() -> None:
    # A large session is very many small objects with no cycles. A full collection would visit them all in vain,
    # and a key press would wait for it. So collections are young and small, and a full one is rare.
    gc.set_threshold(*_THRESHOLDS)
    # The interpreter would end with several full collections, only to free what the system takes back anyway.
    atexit.register(gc.freeze)
    # A worker holds the interpreter for this long at a time, and one key press has to take it back many times.
    sys.setswitchinterval(0.0005)
    # Pydantic would search every installed package for plug-ins, at each start.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # noqa: TID251


@contextmanager
def importing() -> Iterator[None]:
    """Modules stay for good, so no collection need visit what they make. It does nothing in another's process."""
    if gc.get_threshold() != _THRESHOLDS:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def free_closed_sessions() -> None:
    """A closed screen is a cycle that holds its session, and only a full collection frees it."""
    gc.collect()
