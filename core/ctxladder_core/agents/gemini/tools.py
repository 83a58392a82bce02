"""Gemini CLI's tools."""

import re
from typing import Any

from ctxladder_core.agents.kit.tools import (
    Arguments,
    Tools,
    count_at,
    has_only,
    json_call,
    objects_at,
    text_at,
    todo_call,
)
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
    TaskState,
    Todo,
    Write,
)
from ctxladder_core.conversation.entry import Act

SHELL = "run_shell_command"
DECLINED = ("[Operation Cancelled] Reason: User denied execution.", "Plan rejected.")
IN_BACKGROUND = ("Command is running in background", "Command moved to background")

_OFFERED = frozenset({
    "activate_skill", "ask_user", "enter_plan_mode", "exit_plan_mode", "glob", "google_web_search", "grep_search",
    "invoke_agent", "list_directory", "read_file", "replace", SHELL, "update_topic", "web_fetch", "write_file",
})  # fmt: skip
_RENDERED_FILES = (".pdf", ".mp3", ".wav")
_UNTRUSTED = re.compile(r'<untrusted_context(?: source="[\w-]*")?>\n(.*)\n</untrusted_context>', re.DOTALL)
_FOOTER = re.compile(
    r"(?:\nExit Code: (?:(?P<code>-?\d{1,10})|\(none\)))?(?:\nSignal: (?:\(none\)|0|(?P<signal>\w+)))?"
    r"(?:\nBackground PIDs: [^\n]*)?\nProcess Group PGID: [^\n]*(?:\n</untrusted_context>)?\Z"
)
_FOOTER_CHARS = 200
_FEEDBACK = re.compile(r"User feedback: (.*?)(?:\n\nThe plan is stored at|\Z)", re.DOTALL)


class GeminiTools(Tools):
    acts = {
        **dict.fromkeys((*_OFFERED, "read_many_files", "save_memory", "search_file_content"), Act.OTHER),
        "read_file": Act.READ,
        **dict.fromkeys(("replace", "write_file"), Act.EDIT),
        SHELL: Act.RUN,
        "write_todos": Act.PLAN,
    }
    subject_keys = (*Tools.subject_keys, "absolute_path", "dir_path", "prompt")

    def decode(self, tool: str, arguments: Arguments) -> Call:
        if isinstance(arguments, str):
            return Call()
        folder = text_at(arguments, "dir_path")
        match tool, arguments:
            case "run_shell_command", {"command": str(command)}:
                return Call((Shell(command, folder),), has_only(arguments, "command", "description", "dir_path"))
            case "read_file", {"file_path": str(path)} | {"absolute_path": str(path)}:
                return _read(path, arguments)
            case "replace", {"file_path": str(path), "old_string": str(old), "new_string": str(new)}:
                several = (count_at(arguments, "expected_replacements") or 1) > 1
                everywhere = several or arguments.get("allow_multiple") is True
                return Call((Edit((Replacement(path, old, new, everywhere),)),), bool(old))
            case "write_file", {"file_path": str(path), "content": str(content)}:
                return Call((Write(path, content),), has_only(arguments, "file_path", "content"))
            case "grep_search" | "search_file_content", {"pattern": str(pattern)}:
                search = Search(pattern, folder, text_at(arguments, "include_pattern"))
                return Call((search,), has_only(arguments, "pattern", "dir_path", "include_pattern"))
            case "glob", {"pattern": str(glob)}:
                return Call((Search("", folder, glob),), has_only(arguments, "pattern", "dir_path"))
            case "write_todos", {"todos": list()}:
                return todo_call(objects_at(arguments, "todos"), "description")
            case "ask_user" | "exit_plan_mode", _:
                return Call((Ask(),))
            case "invoke_agent", _:
                return Call((Delegate(text_at(arguments, "prompt")),))
        return Call()

    def unwrap(self, tool: str, output: str) -> Output:
        if output.startswith(DECLINED):
            feedback = _FEEDBACK.search(output)
            return Output(feedback[1] if feedback else "", declined=True)
        text = wrapped[1] if (wrapped := _UNTRUSTED.fullmatch(output)) else output
        footer = _footer(tool, text)
        if not footer:
            return Output(text, running=tool == SHELL and text.startswith(IN_BACKGROUND))
        text = text[: footer.start()].removeprefix("Output: ")
        return Output("" if text == "(empty)" else text, None if footer["signal"] else int(footer["code"] or 0))

    def offered(self, model: str | None) -> frozenset[str]:
        return _OFFERED | ({"write_todos"} if "gemini-2" in (model or "") else set())

    def encode(self, call: Call, model: str | None) -> EncodedCall | None:
        match call.actions if call.exact else ():
            case (Shell(command, workdir),):
                return json_call(SHELL, command=command, dir_path=workdir or None)
            case (Read(path, first, count),):
                last = (first or 1) + count - 1 if count else None
                return json_call("read_file", file_path=path, start_line=first, end_line=last)
            case (Edit((Replacement(path, old, new, everywhere),)),):
                # The tool requires an instruction, and a model imitates the calls that it sees.
                texts = {"instruction": "Replace this text.", "old_string": old, "new_string": new}
                return json_call("replace", file_path=path, **texts, allow_multiple=everywhere or None)
            case (Write(path, content),):
                return json_call("write_file", file_path=path, content=content)
            case (Search("", path, glob),):
                return json_call("glob", pattern=glob, dir_path=path or None)
            case (Search(pattern, path, glob),):
                return json_call("grep_search", pattern=pattern, dir_path=path or None, include_pattern=glob or None)
            case (Todo(tasks),) if "write_todos" in self.offered(model):
                todos = [{"description": task.text, "status": task.state or TaskState.PENDING} for task in tasks]
                return json_call("write_todos", todos=todos)
        return None


def shell_failed(tool: str, output: str) -> bool:
    """The client records a failing command as a success, with its code or signal under the output."""
    footer = _footer(tool, output)
    return bool(footer and (footer["signal"] or int(footer["code"] or 0)))


def _footer(tool: str, output: str) -> re.Match[str] | None:
    return _FOOTER.search(output, max(0, len(output) - _FOOTER_CHARS)) if tool == SHELL else None


def _read(path: str, arguments: dict[str, Any]) -> Call:
    first, last = count_at(arguments, "start_line"), count_at(arguments, "end_line")
    read = Read(path, first, max(1, last - (first or 1) + 1) if last else None)
    plain = has_only(arguments, "file_path", "absolute_path", "start_line", "end_line")
    return Call((read,), plain and not path.lower().endswith(_RENDERED_FILES))
