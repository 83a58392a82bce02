"""Wakes a screen when its files change, and at a steady beat, since time alone changes verdicts too."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path


async def changes_or_ticks(folders: Iterable[Path], seconds: float, recursive: bool) -> AsyncIterator[None]:
    from watchfiles import awatch  # Not needed for the first frame.

    # A folder may not exist yet, or the system may have no watches left. The beat alone still follows them.
    with suppress(OSError, RuntimeError):
        if existing := [folder for folder in folders if folder.is_dir()]:
            async for _ in awatch(
                *existing, watch_filter=None, recursive=recursive, debounce=400,
                rust_timeout=int(seconds * 1000), yield_on_timeout=True,
            ):  # fmt: skip
                yield
    while True:
        await asyncio.sleep(seconds)
        yield
