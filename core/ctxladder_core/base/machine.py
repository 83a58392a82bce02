"""Where ctxladder keeps its own files, and where a repository starts."""

import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, TypeVarTuple

from platformdirs import user_data_path


def data_folder() -> Path:
    return user_data_path("ctxladder", appauthor=False)


def repository_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)


def main_checkout(repository: Path) -> Path:
    """That of a worktree, whose `.git` is a file that points into it. Any other repository is its own."""
    with suppress(OSError, ValueError):
        if (link := repository / ".git").is_file():
            own = Path(os.path.normpath(repository / link.read_text().removeprefix("gitdir:").strip()))
            return own.parents[2] if own.parts[-3:-1] == (".git", "worktrees") else repository
    return repository


P = ParamSpec("P")
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_seen: ContextVar[dict[Hashable, Any] | None] = ContextVar("seen", default=None)


class Surroundings:
    """What one pass has seen. The next pass makes its own, and so looks again."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, Any] = {}

    def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        token = _seen.set(self._seen)
        try:
            return work(*args, **kwargs)
        finally:
            _seen.reset(token)


def once_per_pass(look: Callable[[*Arguments], T]) -> Callable[[*Arguments], T]:
    """Within `Surroundings.run`, the same arguments get the same answer. Anywhere else, each call looks anew."""

    @wraps(look)
    def remembering(*args: *Arguments) -> T:
        if (seen := _seen.get()) is None:
            return look(*args)
        if (key := (look, args)) not in seen:
            seen[key] = look(*args)
        answer: T = seen[key]
        return answer

    return remembering
