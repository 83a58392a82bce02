"""What a tool call does, from its name and input.

One table serves every reader, because an exported session holds the other client's tools.
"""

import re
import zlib
from typing import Any

import msgspec

from ctxladder_core.conversation.entry import Act

_LONGEST_SUBJECT = 300
_ACTS = {
    Act.READ: ("Read", "NotebookRead", "read_file", "view_image"),
    Act.EDIT: ("Edit", "MultiEdit", "Write", "NotebookEdit", "apply_patch", "edit_file", "write_file"),
    Act.RUN: ("Bash", "bash", "exec", "exec_command", "shell", "shell_command", "local_shell", "PowerShell"),
    Act.PLAN: ("TodoWrite", "ExitPlanMode", "update_plan"),
    Act.TASK: ("TaskCreate", "TaskUpdate"),
}
_ACT_OF = {name: act for act, names in _ACTS.items() for name in names}
KNOWN_TOOLS = frozenset({*_ACT_OF, "Agent", "Glob", "Grep", "Task", "WebFetch", "WebSearch", "write_stdin"})
_OTHER, _EDIT, _RUN = Act.OTHER, Act.EDIT, Act.RUN

SUBJECT_KEYS = (
    "cmd", "command", "file_path", "notebook_path", "pattern", "url", "query", "path", "description", "subject",
    "skill",
)  # fmt: skip
"""The keys of an input that name what the call is about, best first."""

# A patch may be inside a JavaScript string, where a line ends in a backslash and an n.
PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\r\\\"]*(?:\\(?!n)[^\n\r\\\"]*)*)")
SCRIPTED_COMMAND = re.compile(r"""\bcmd"?\s*:\s*(?:"((?:[^"\\]++|\\.)*+)"|`([^`]*)`|'([^']*)')""")


def describe_call(tool: str, arguments: Any) -> tuple[Act, str]:
    """Return a call's act and its subject. `arguments` is an object, or a text such as a patch or a script."""
    act = _ACT_OF.get(tool, _OTHER)
    if type(arguments) is dict:
        for key in SUBJECT_KEYS:
            if subject := arguments.get(key):
                break
        if type(subject) is list:
            subject = " ".join(map(str, subject))
        if type(subject) is not str:
            subject = arguments.get("input")
            return describe_call(tool, subject) if type(subject) is str else (act, "")
        if act is not _RUN or "*** Begin Patch" not in subject:
            return act, _bounded(subject)
        arguments = subject
    if type(arguments) is not str:
        return act, ""
    if act in (_EDIT, _RUN) and (files := PATCHED_FILE.findall(arguments)):
        return _EDIT, "\n".join(map(_bounded, dict.fromkeys(files)))
    commands = ["".join(quoted) for quoted in SCRIPTED_COMMAND.findall(arguments)]
    if commands:
        return act, _bounded(" ; ".join(commands).replace('\\"', '"').replace("\\\\", "\\"))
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
