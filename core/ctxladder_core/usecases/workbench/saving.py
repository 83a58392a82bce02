"""The files that the operator names in the inspector."""

import os.path
from pathlib import Path

from ctxladder_core.base.atomic import new_file
from ctxladder_core.base.errors import InputError, Refusal
from ctxladder_core.base.progress import no_progress
from ctxladder_core.usecases.protocol_files import read_plan_text, write_plan
from ctxladder_core.usecases.workbench.marks import Marks, plan_of
from ctxladder_core.usecases.workbench.view import View


def save_marks(marks: Marks, view: View, name: str) -> int:
    """Save marks as a plan, and return how many decisions it has."""
    if view.snapshot is None:
        raise Refusal("NOT_READY", "The inventory is still being read; try again in a moment.")
    plan = plan_of(marks, view.snapshot, no_progress)
    write_plan(plan, _path(name))
    return len(plan.decisions)


def load_plan(name: str) -> bytes:
    return read_plan_text(_path(name))


def save_text(text: str, name: str) -> None:
    """It never takes the place of another file."""
    with new_file(_path(name)) as file:
        file.write(f"{text}\n".encode())


def _path(name: str) -> Path:
    """As in a shell, a `~` that names no home is an ordinary character."""
    if not name or not name.isprintable():
        raise InputError("BAD_OPTION", "Give the name of a file.")
    return Path(os.path.expanduser(name))  # noqa: PTH111 - `Path.expanduser` raises there.
