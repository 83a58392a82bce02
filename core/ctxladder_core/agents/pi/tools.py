"""Pi's tools."""

import re
import shlex
from itertools import combinations

from ctxladder_core.agents.kit.tools import (
    Arguments,
    Tools,
    count_at,
    edit_call,
    has_only,
    json_call,
    objects_at,
    text_at,
)
from ctxladder_core.conversation.calls import Call, Edit, EncodedCall, Output, Read, Replacement, Search, Shell, Write
from ctxladder_core.conversation.entry import Act

USUAL = frozenset({"bash", "edit", "read", "write"})
READING = frozenset({"find", "grep", "ls", "read"})

_EXIT_CODE = re.compile(r"(?:\A|\n\n)Command exited with code (-?\d{1,10})\Z")


class PiTools(Tools):
    acts = {
        "read": Act.READ,
        **dict.fromkeys(("edit", "write"), Act.EDIT),
        **dict.fromkeys(("bash", "powershell"), Act.RUN),
        **dict.fromkeys(("find", "grep", "ls"), Act.OTHER),
    }

    def __init__(self, offered: frozenset[str] = USUAL) -> None:
        self._offered = offered

    def decode(self, tool: str, arguments: Arguments) -> Call:
        if isinstance(arguments, str):
            return Call()
        match tool, arguments:
            case "bash" | "powershell", {"command": str(command)}:
                return Call((Shell(command),), tool == "bash" and has_only(arguments, "command", "timeout"))
            case "read", {"path": str(path)}:
                read = Read(path, count_at(arguments, "offset"), count_at(arguments, "limit"))
                return Call((read,), has_only(arguments, "path", "offset", "limit"))
            case "edit", {"path": str(path)}:
                # Old sessions have the one edit at the top level.
                return edit_call(path, objects_at(arguments, "edits") or [arguments], "oldText", "newText")
            case "write", {"path": str(path), "content": str(content)}:
                return Call((Write(path, content),), has_only(arguments, "path", "content"))
            case "grep", {"pattern": str(pattern)}:
                search = Search(pattern, text_at(arguments, "path"), text_at(arguments, "glob"))
                return Call((search,), has_only(arguments, "pattern", "path", "glob"))
            case "find", {"pattern": str(glob)}:
                return Call((Search("", text_at(arguments, "path"), glob),), has_only(arguments, "pattern", "path"))
        return Call()

    def unwrap(self, tool: str, output: str) -> Output:
        if self.acts[tool] is not Act.RUN:
            return Output(output)
        # Only a failure states its code. A result without one may as well be a timeout.
        failure = _EXIT_CODE.search(output, max(0, len(output) - 50))
        text = output[: failure.start()] if failure else output
        return Output("" if text == "(no output)" else text, int(failure[1]) if failure else None)

    def offered(self, model: str | None) -> frozenset[str]:
        return self._offered

    def encode(self, call: Call, model: str | None) -> EncodedCall | None:
        encoded = _encode(call) if call.exact else None
        return encoded if encoded and encoded.tool in self._offered else None


def _encode(call: Call) -> EncodedCall | None:
    match call.actions:
        case (Shell(command, workdir),):
            return json_call("bash", command=f"cd {shlex.quote(workdir)} && {command}" if workdir else command)
        case (Read(path, first_line, line_count),):
            return json_call("read", path=path, offset=first_line, limit=line_count)
        case (Edit(replacements),) if _apply_at_once(replacements):
            edits = [{"oldText": each.old, "newText": each.new} for each in replacements]
            return json_call("edit", path=replacements[0].path, edits=edits)
        case (Write(path, content),):
            return json_call("write", path=path, content=content)
        case (Search("", path, glob),):
            return json_call("find", pattern=glob, path=path or None)
        case (Search(pattern, path, glob),):
            return json_call("grep", pattern=pattern, path=path or None, glob=glob or None)
    return None


def _apply_at_once(replacements: tuple[Replacement, ...]) -> bool:
    """`edit` finds each text once, in one file as it was before the call."""
    return (
        len({each.path for each in replacements}) == 1
        and not any(each.everywhere for each in replacements)
        and not any(later.old in earlier.new for earlier, later in combinations(replacements, 2))
    )
