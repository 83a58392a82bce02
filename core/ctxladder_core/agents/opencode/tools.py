"""OpenCode's tools. A session that 2.x converted has those of both versions."""

import re

from ctxladder_core.agents.kit.tools import (
    Arguments,
    Tools,
    count_at,
    has_only,
    json_call,
    objects_at,
    read_patch,
    text_at,
    todo_call,
    write_patch,
)
from ctxladder_core.agents.opencode.records import Version
from ctxladder_core.conversation.calls import (
    Ask,
    Call,
    Delegate,
    Edit,
    EncodedCall,
    Output,
    Read,
    Replacement,
    Search,
    Shell,
    Todo,
    Write,
)
from ctxladder_core.conversation.entry import Act

DECLINED = (
    "The user rejected permission to use this specific tool call with the following feedback: ",
    "The user rejected permission to use this specific tool call.",
    "aborted: The user declined this tool call",
    "permission.rejected: ",
)
"""The person's reason follows."""
DENIED = ("permission.rejected: Permission denied", "permission.rejected: This non-interactive run")
"""By the client, and not by the person."""
EXIT_NOTICE = r"Exited with code (-?\d{1,3})"

_EXIT_CODE = re.compile(rf"(?:\A|\n){EXIT_NOTICE}\Z")
_IN_BACKGROUND = re.compile(
    r'Command moved to the background|The subagent is working in the background|<task id="\w+" state="running">'
)
_SILENCE = re.compile(r"\A\(no output\)\Z")
_AROUND_FILE = re.compile(
    r"\A(?:<path>[^\n]*</path>\n<type>\w+</type>\n<content>|Read file [^\n]*, lines [\d-]+)\n"
    r"|(?:\n\n\(End of file - total \d+ lines\))?\n</content>\Z"
)
_AROUND_CONCLUSION = re.compile(
    r"\A(?:<task id=[^\n]*>\n(?:<summary>[^\n]*\n)?<task_result>|<subagent sessionID=[^\n]*>)\n"
    r"|\n(?:</task_result>\n</task>|</subagent>)\Z"
)
_PATH_KEYS = ("filePath", "path")
_RENDERED_FILES = (".pdf",)
_COMMON = frozenset({"read", "grep", "glob", "question", "skill", "webfetch"})
_OWN = {Version.V1: {"bash", "task", "todowrite"}, Version.V2: {"shell", "subagent", "execute"}}
_SHELL = {Version.V1: "bash", Version.V2: "shell"}
_PATCH = {Version.V1: "apply_patch", Version.V2: "patch"}
_PATH_KEY = dict(zip(Version, _PATH_KEYS, strict=True))


class OpenCodeTools(Tools):
    acts = {
        "read": Act.READ,
        **dict.fromkeys(("edit", "write", "apply_patch", "patch"), Act.EDIT),
        **dict.fromkeys(("bash", "shell"), Act.RUN),
        "todowrite": Act.PLAN,
        **dict.fromkeys(("grep", "glob", "list", "task", "subagent", "execute", "question", "skill"), Act.OTHER),
        **dict.fromkeys(("webfetch", "websearch", "plan_exit"), Act.OTHER),
    }
    subject_keys = ("filePath", "patchText", *Tools.subject_keys)

    def __init__(self, version: Version) -> None:
        """It decodes the tools of both versions, and encodes those of `version`."""
        self._version = version

    def decode(self, tool: str, arguments: Arguments) -> Call:
        if isinstance(arguments, str):  # A patch of Codex's that was carried as it was.
            return read_patch(arguments) if tool in _PATCH.values() else Call()
        path = text_at(arguments, "filePath") or text_at(arguments, "path")
        match tool, arguments:
            case "bash" | "shell", {"command": str(command)}:
                plain = has_only(arguments, "command", "workdir", "description", "timeout")
                return Call((Shell(command, text_at(arguments, "workdir")),), plain)
            case "read", _ if path:
                read = Read(path, count_at(arguments, "offset"), count_at(arguments, "limit"), numbered=True)
                plain = has_only(arguments, *_PATH_KEYS, "offset", "limit")
                return Call((read,), plain and not path.lower().endswith(_RENDERED_FILES))
            case "edit", {"oldString": str(old), "newString": str(new)} if path:
                return Call((Edit((Replacement(path, old, new, arguments.get("replaceAll") is True),)),), bool(old))
            case "write", {"content": str(content)} if path:
                return Call((Write(path, content),), has_only(arguments, *_PATH_KEYS, "content"))
            case "apply_patch" | "patch", {"patchText": str(patch)}:
                return read_patch(patch)
            case "grep", {"pattern": str(pattern)}:
                search = Search(pattern, path, text_at(arguments, "include"))
                return Call((search,), bool(pattern) and arguments.keys() <= {"pattern", "path", "include"})
            case "glob", {"pattern": str(glob)}:
                return Call((Search("", path, glob),), has_only(arguments, "pattern", "path"))
            case "todowrite", {"todos": list()}:
                return todo_call(objects_at(arguments, "todos"), "content")
            case "question" | "plan_exit", _:
                return Call((Ask(),))
            case "task" | "subagent", _:
                return Call((Delegate(text_at(arguments, "description") or text_at(arguments, "prompt")),))
        return Call()

    def unwrap(self, tool: str, output: str) -> Output:
        if output.startswith(DECLINED) and not output.startswith(DENIED):
            return Output(output.removeprefix(next(filter(output.startswith, DECLINED))), declined=True)
        if tool == "read":
            return Output(_AROUND_FILE.sub("", output))
        running = bool(_IN_BACKGROUND.match(output))
        if tool in ("task", "subagent"):
            return Output("" if running else _AROUND_CONCLUSION.sub("", output), running=running)
        if tool not in _SHELL.values():
            return Output(output)
        # Only 2.x states the code, and only that of a failure.
        failure = _EXIT_CODE.search(output, max(0, len(output) - 40))
        text = _SILENCE.sub("", output[: failure.start()] if failure else output)
        return Output(text, int(failure[1]) if failure else None, running=running)

    def offered(self, model: str | None) -> frozenset[str]:
        return _COMMON | _OWN[self._version] | ({_PATCH[self._version]} if _patches(model) else {"edit", "write"})

    def encode(self, call: Call, model: str | None) -> EncodedCall | None:
        version, key = self._version, _PATH_KEY[self._version]
        match call.actions if call.exact else ():
            case (Shell(command, workdir),):
                return json_call(_SHELL[version], command=command, workdir=workdir or None)
            case (Read(path, first_line, line_count),):
                return json_call("read", **{key: path}, offset=first_line, limit=line_count)
            case (Search("", path, glob),):
                return json_call("glob", pattern=glob, path=path or None)
            case (Search(pattern, path, glob),):
                return json_call("grep", pattern=pattern, path=path or None, include=glob or None)
            case (Todo(tasks),) if version is Version.V1:
                items = [{"content": task.text, "status": task.state, "priority": "medium"} for task in tasks]
                return json_call("todowrite", todos=items)
            case [_, *_] if _patches(model):
                patch = write_patch(call.actions)
                return json_call(_PATCH[version], patchText=patch) if patch else None
            case (Edit((Replacement(path, old, new, everywhere),)),):
                return json_call("edit", **{key: path}, oldString=old, newString=new, replaceAll=everywhere or None)
            case (Write(path, content),):
                return json_call("write", **{key: path}, content=content)
        return None


def _patches(model: str | None) -> bool:
    """Newer GPT models are offered a patch tool in place of `edit` and `write`."""
    name = (model or "").partition("/")[2]
    return "gpt-" in name and "oss" not in name and "gpt-4" not in name
