"""Every setting that holds for the whole process. Each is here because the benchmark shows its gain."""

import gc
import os


def tune_for_a_command() -> None:
    # A large session is millions of small objects with no cycles, which the collector would visit in vain.
    gc.set_threshold(200_000, 50, 100)
    # Pydantic would search every installed package for plug-ins, at each start.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
