"""Puts back into JSON settings what a program dropped when it rewrote them."""

from typing import Any


def put_back(before: Any, now: Any) -> Any:
    """`now`, with all of `before` that it lacks, in the old order. What has been added or changed since stays."""
    if isinstance(before, dict) and isinstance(now, dict):
        return before | {key: put_back(before[key], value) if key in before else value for key, value in now.items()}
    if isinstance(before, list) and isinstance(now, list):
        return before + [item for item in now if not any(_is_rest_of(old, item) for old in before)]
    # A program may respell a value in the type that it expects.
    return now if type(now) is type(before) else before


def holds_all(now: Any, before: Any) -> bool:
    """Whether nothing of `before` is missing. A value that has been changed is not."""
    if isinstance(before, dict) and isinstance(now, dict):
        return all(key in now and holds_all(now[key], value) for key, value in before.items())
    if isinstance(before, list) and isinstance(now, list):
        return all(item in now for item in before)
    return True


def _is_rest_of(old: Any, item: Any) -> bool:
    return type(old) is type(item) and bool(put_back(old, item) == old)
