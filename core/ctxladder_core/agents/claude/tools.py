"""Claude Code's tools."""

import re
import shlex

from ctxladder_core.agents.kit.tools import (
    Arguments,
    Tools,
    count_at,
    edit_call,
    has_only,
    json_call,
    objects_at,
    task_state,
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
    Task,
    TodoChange,
    Write,
)
from ctxladder_core.conversation.entry import Act

_ALWAYS_OFFERED = frozenset({
    "Agent", "AskUserQuestion", "Bash", "Edit", "EnterPlanMode", "ExitPlanMode", "NotebookEdit", "Read", "Skill",
    "ToolSearch", "WebFetch", "WebSearch", "Write",
})  # fmt: skip
_HAS_TASK_TOOLS = re.compile(r"-4-[56]\b")
_RENDERED_FILES = (".pdf", ".ipynb")

_DECLINED = (
    "The user doesn't want to proceed with this tool use",
    "The user doesn't want to take this action",
    "Permission for this tool use was denied. The tool use was rejected",
)
_REASON = re.compile(r"(?:[Tt]he user said|provided the following reason for the rejection):\s*(.*)", re.DOTALL)
_ADVICE_AFTER_REASON = "\n\nNote: The user's next message may contain"
_REMINDER_START, _REMINDER_END = "<system-reminder>\n", "</system-reminder>"
_EXIT_CODE = re.compile(r"Exit code (-?\d{1,10})(?:\n|\Z)")
_SHELL_NOTICE = re.compile(r"\A\(Bash completed with no output\)\Z|(?:\A|\n)Shell cwd was reset to [^\n]*\Z")
_SUBAGENT_FOOTER = re.compile(r"\n?agentId: \w++ \([^\n]{0,500}\)(?:\n<usage>[^<]*+</usage>)?\s*+\Z")
_IN_BACKGROUND = ("Command running in background with ID", "Async agent launched successfully")


class ClaudeTools(Tools):
    flags_failures = True
    acts = {
        **dict.fromkeys(("Read", "NotebookRead"), Act.READ),
        **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), Act.EDIT),
        **dict.fromkeys(("Bash", "PowerShell"), Act.RUN),
        **dict.fromkeys(("TodoWrite", "ExitPlanMode"), Act.PLAN),
        **dict.fromkeys(("TaskCreate", "TaskUpdate"), Act.TASK),
        **dict.fromkeys(("Agent", "Glob", "Grep", "Task", "WebFetch", "WebSearch"), Act.OTHER),
        **dict.fromkeys(("AskUserQuestion", "EnterPlanMode", "Skill", "TaskOutput", "ToolSearch"), Act.OTHER),
    }

    def decode(self, tool: str, arguments: Arguments) -> Call:
        if isinstance(arguments, str):
            return Call()
        match tool, arguments:
            case "Bash" | "PowerShell", {"command": str(command)}:
                plain = has_only(arguments, "command", "description", "timeout")
                return Call((Shell(command),), plain and tool == "Bash")
            case "Read", {"file_path": str(path)}:
                read = Read(path, count_at(arguments, "offset"), count_at(arguments, "limit"), numbered=True)
                plain = has_only(arguments, "file_path", "offset", "limit")
                return Call((read,), plain and not path.lower().endswith(_RENDERED_FILES))
            case "Edit", {"file_path": str(path)}:
                return edit_call(path, [arguments], "old_string", "new_string")
            case "MultiEdit", {"file_path": str(path)}:
                return edit_call(path, objects_at(arguments, "edits"), "old_string", "new_string")
            case "Write", {"file_path": str(path), "content": str(content)}:
                return Call((Write(path, content),), has_only(arguments, "file_path", "content"))
            case "Grep", {"pattern": str(pattern)}:
                search = Search(pattern, text_at(arguments, "path"), text_at(arguments, "glob"))
                plain = has_only(arguments, "pattern", "path", "glob", "output_mode", "-n")
                return Call((search,), plain and arguments.get("output_mode") == "content")
            case "Glob", {"pattern": str(glob)}:
                return Call((Search("", text_at(arguments, "path"), glob),), has_only(arguments, "pattern", "path"))
            case "TodoWrite", {"todos": list()}:
                return todo_call(objects_at(arguments, "todos"), "content")
            case "TaskCreate", {"subject": str(subject)}:
                return Call((TodoChange(Task(subject)),))
            case "TaskUpdate", {"taskId": str(number) | int(number)}:
                return Call((TodoChange(Task(text_at(arguments, "subject"), task_state(arguments), str(number))),))
            case "AskUserQuestion" | "ExitPlanMode", _:
                return Call((Ask(),))
            case "Agent" | "Task" | "TaskOutput", _:
                return Call((Delegate(text_at(arguments, "description") or text_at(arguments, "prompt")),))
        return Call()

    def unwrap(self, tool: str, output: str) -> Output:
        text = _without_reminders(output)
        if text.startswith(_DECLINED):
            reason = _REASON.search(text)
            return Output(reason[1].partition(_ADVICE_AFTER_REASON)[0].strip() if reason else "", declined=True)
        if text.startswith("<tool_use_error>"):
            return Output(text.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>"))
        running = text.startswith(_IN_BACKGROUND)
        if tool in ("Agent", "Task"):
            return Output("" if running else _SUBAGENT_FOOTER.sub("", text), running=running)
        if tool not in ("Bash", "PowerShell"):
            return Output(text)
        # Only a failure states its code. A result without one may as well be a refusal or a timeout.
        failure = _EXIT_CODE.match(text)
        text = _SHELL_NOTICE.sub("", text[failure.end() :] if failure else text)
        return Output(text, int(failure[1]) if failure else None, running=running)

    def offered(self, model: str | None) -> frozenset[str]:
        return _ALWAYS_OFFERED | ({"TaskCreate", "TaskUpdate"} if _HAS_TASK_TOOLS.search(model or "") else set())

    def encode(self, call: Call, model: str | None) -> EncodedCall | None:
        match call.actions if call.exact else ():
            case (Shell() as shell,):
                return json_call("Bash", command=_in_folder(shell))
            case (Read(path, first_line, line_count),):
                return json_call("Read", file_path=path, offset=first_line, limit=line_count)
            case (Edit((Replacement(path, old, new, everywhere),)),):
                return json_call("Edit", file_path=path, old_string=old, new_string=new, replace_all=everywhere or None)
            case (Write(path, content),):
                return json_call("Write", file_path=path, content=content)
        return None


def _without_reminders(text: str) -> str:
    """The client appends them. One in the middle is part of what the tool showed."""
    while text[-100:].rstrip().endswith(_REMINDER_END):
        before, start, _ = text.rpartition(_REMINDER_START)
        if not start or before[-1:] not in ("", "\n"):
            break
        text = before.rstrip("\n")
    return text


def _in_folder(shell: Shell) -> str:
    """A `cd` in this tool lasts, so it goes into a subshell."""
    if not shell.workdir:
        return shell.command
    # A comment or a here-document would swallow a bracket on its last line.
    end = "\n)" if "\n" in shell.command or "#" in shell.command else ")"
    return f"(cd {shlex.quote(shell.workdir)} && {shell.command}{end}"
