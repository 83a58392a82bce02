"""Takes typed values from the input of a call, which a model wrote and which may hold anything."""

from collections.abc import Iterable, Mapping
from typing import Any

from ctxladder_core.conversation.calls import Call, EncodedCall, Task, TaskState, Todo
from ctxladder_core.storage.decoding import compact_json

_STATES = {state.value: state for state in TaskState} | {"deleted": TaskState.CANCELLED}


def text_at(fields: Mapping[str, Any], key: str) -> str:
    return value if isinstance(value := fields.get(key), str) else ""


def count_at(fields: Mapping[str, Any], key: str) -> int | None:
    """A whole number above zero."""
    return value if type(value := fields.get(key)) is int and value > 0 else None


def objects_at(fields: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    items = fields.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def has_only(fields: Mapping[str, Any], *keys: str) -> bool:
    """Whether no other key asks for anything."""
    return all(key in keys or not value for key, value in fields.items())


def task_state(fields: Mapping[str, Any]) -> TaskState | None:
    return _STATES.get(text_at(fields, "status"))


def todo_call(items: Iterable[Mapping[str, Any]], text_key: str, exact: bool = True) -> Call:
    """A call that states a whole to-do list, of items that each have a `status`."""
    tasks = (Task(text_at(item, text_key), task_state(item) or TaskState.PENDING) for item in items)
    return Call((Todo(tuple(task for task in tasks if task.text)),), exact)


def json_call(tool: str, **fields: object) -> EncodedCall:
    """A call whose input is an object of those `fields` that are not None."""
    return EncodedCall(tool, compact_json({key: value for key, value in fields.items() if value is not None}))
