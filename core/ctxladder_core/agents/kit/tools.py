"""An agent's tools: what each call does, in the neutral terms of `conversation.calls`, and the way back.

A model wrote the input of a call, so it may hold anything.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

import msgspec

from ctxladder_core.agents import TOOLS_KNOWN_EVERYWHERE, agent_class
from ctxladder_core.agents.kit.scripts import PATCH_START, patched_files, scripted_commands
from ctxladder_core.conversation.calls import (
    Call,
    CallDecoder,
    Edit,
    EncodedCall,
    Output,
    Replacement,
    Task,
    TaskState,
    Todo,
)
from ctxladder_core.conversation.entry import Act
from ctxladder_core.records.decoding import compact_json

Arguments = dict[str, Any] | str
"""A call's input: an object, or a text such as a patch or a script."""

FREEFORM_KEY = "input"
"""Where a call's input has to be an object, a plain text goes in one under this key."""

_LONGEST_SUBJECT = 300
_OTHER, _EDIT, _RUN = Act.OTHER, Act.EDIT, Act.RUN


class Tools:
    acts: ClassVar[Mapping[str, Act]] = {}
    """Each tool that the agent has, and what it does. Saved plans are bound to this, so a released row stays."""
    subject_keys: ClassVar[tuple[str, ...]] = (
        "cmd", "command", "file_path", "notebook_path", "pattern", "url", "query", "path", "description", "subject",
        "skill",
    )  # fmt: skip
    """The keys of an input that name what the call is about, best first."""

    def decode(self, tool: str, arguments: Arguments) -> Call:
        """What a call of one of the tools in `acts` does. The arguments are untrusted."""
        return Call()

    def unwrap(self, tool: str, output: str) -> Output:
        """A result of one of the tools in `acts`, without what the agent wraps around it."""
        return Output(output)

    def offered(self, model: str | None) -> frozenset[str]:
        """The tools that the agent offers to this model."""
        return frozenset(self.acts)

    def encode(self, call: Call, model: str | None) -> EncodedCall | None:
        """An exact call, as one of the tools that are offered to `model`; or None if none does just the same."""
        return None


class Toolbox(CallDecoder):
    """The tools that can stand in one agent's sessions. Where two share a name, the first is meant."""

    def __init__(self, tools: Sequence[Tools]) -> None:
        self._owners = {name: each for each in reversed(tools) for name in each.acts}
        self._rules = {name: (each.acts[name], each.subject_keys) for name, each in self._owners.items()}
        self._unknown = _OTHER, tools[0].subject_keys

    @property
    def names(self) -> frozenset[str]:
        return frozenset(self._owners)

    def call(self, tool: str, text: str) -> Call:
        owner, arguments = self._owners.get(tool), parse_arguments(text)
        return owner.decode(tool, text if arguments is None else arguments) if owner else Call()

    def output(self, tool: str, text: str) -> Output:
        owner = self._owners.get(tool)
        return owner.unwrap(tool, text) if owner else Output(text)

    def describe(self, tool: str, arguments: Any) -> tuple[Act, str]:
        """A call's act and its subject. Unlike `call`, this is quick enough for every call of a large session."""
        act, keys = self._rules.get(tool, self._unknown)
        if type(arguments) is dict:
            for key in keys:
                if subject := arguments.get(key):
                    break
            if type(subject) is list:
                subject = " ".join(map(str, subject))
            if type(subject) is not str:
                subject = arguments.get("input")
                return self.describe(tool, subject) if type(subject) is str else (act, "")
            if act not in (_EDIT, _RUN) or PATCH_START not in subject:
                return act, _bounded(subject)
            arguments = subject
        if type(arguments) is not str:
            return act, ""
        if act in (_EDIT, _RUN) and (files := patched_files(arguments)):
            return _EDIT, "\n".join(map(_bounded, files))
        if commands := scripted_commands(arguments):
            return act, _bounded(" ; ".join(commands))
        return (_OTHER if act is _EDIT else act), _bounded(arguments)


def _bounded(subject: str) -> str:
    """Subjects are compared, so a long one ends in a checksum of the whole."""
    if len(subject) <= _LONGEST_SUBJECT:
        return subject
    return f"{subject[:_LONGEST_SUBJECT]}…{zlib.crc32(subject.encode()):08x}"


_decode = msgspec.json.Decoder().decode


def parse_arguments(text: str) -> dict[str, Any] | None:
    """Decode a call's input if it is a JSON object."""
    try:
        arguments = _decode(text)
    except (ValueError, RecursionError):
        return None
    return arguments if type(arguments) is dict else None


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


def edit_call(path: str, edits: Sequence[Mapping[str, Any]], old_key: str, new_key: str) -> Call:
    """A call that replaces texts in one file."""
    replacements = tuple(
        Replacement(path, old, new, edit.get("replace_all") is True)
        for edit in edits
        if isinstance(old := edit.get(old_key), str) and isinstance(new := edit.get(new_key), str)
    )
    exact = len(replacements) == len(edits) and all(each.old for each in replacements)
    return Call((Edit(replacements),), exact) if replacements else Call()


def json_call(tool: str, **fields: object) -> EncodedCall:
    """A call whose input is an object of those `fields` that are not None."""
    return EncodedCall(tool, compact_json({key: value for key, value in fields.items() if value is not None}))


@cache
def toolbox_of(name: str) -> Toolbox:
    """An agent's own tools, and then those that an export or a list of messages may bring into its sessions."""
    return Toolbox([agent_class(each).tools for each in (name, *TOOLS_KNOWN_EVERYWHERE)])
