"""The store's one lock. The system releases it when its holder dies."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ctxladder_core.base.atomic import reporting_writes
from ctxladder_core.base.errors import InputError
from ctxladder_core.store.deposit import settle

_PATIENCE_SECONDS = 300


@contextmanager
def locked(store: Path) -> Iterator[None]:
    """Hold the lock, after clearing up what an earlier holder left. A store that does not exist is not created."""
    from filelock import FileLock, Timeout  # It is slow to import, and readers do without it.

    with ExitStack() as stack:
        if store.is_dir():
            with reporting_writes(store):
                lock = FileLock(store.with_name("lock"), _PATIENCE_SECONDS, mode=0o600, is_singleton=True)
                try:
                    stack.enter_context(lock)
                except Timeout:
                    raise InputError("STORE_BUSY", f"{store}: another ctxladder is still using it") from None
                if lock.lock_counter == 1:
                    settle(store)
        yield


@contextmanager
def locked_if_writable(store: Path) -> Iterator[None]:
    """For a reader. A store that cannot be written to cannot be locked, and is read as it is."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(store))
        except InputError as error:
            if error.code != "WRITE_FAILED":
                raise
        yield
