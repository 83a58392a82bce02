"""Lets a pass over thousands of sessions look only once at what they share: folders, settings and indexes."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar, TypeVarTuple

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
