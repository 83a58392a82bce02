"""Turns every way in which reading a file can fail into one clear line that names it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from ctxladder_core.base import limits
from ctxladder_core.base.errors import CtxladderError, InputError

T = TypeVar("T")


@contextmanager
def reporting_reads(path: Path) -> Iterator[None]:
    """Report a failure to read as an InputError, and put the file's name in front of any error of ours."""
    try:
        yield
    except FileNotFoundError:
        raise InputError("NOT_FOUND", f"{path}: no such file") from None
    except OSError as error:
        raise InputError("UNREADABLE", f"{path}: cannot be read: {error.strerror or error}") from None
    except CtxladderError as error:
        raise type(error)(error.code, f"{path}: {error.message}", error.path) from None


def read_document(path: Path, parse: Callable[[bytes], T]) -> T:
    """Read a plan, an inventory, a gate request or a capsule with `parse`."""
    with reporting_reads(path):
        with path.open("rb") as file:
            data = file.read(limits.PROTOCOL_BYTES + 1)
        if len(data) > limits.PROTOCOL_BYTES:
            raise too_large("the file", limits.PROTOCOL_BYTES)
        return parse(data)


def too_large(what: str, limit: int) -> InputError:
    return InputError("TOO_LARGE", f"{what} is larger than the limit of {limit // limits.MIB:,} MiB", "$")
