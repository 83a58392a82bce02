"""Codex's tools. Most models get them inside one tool, `exec`, which takes a script; the others get them directly."""

import shlex

from msgspec.structs import replace

from ctxladder_core.agents.codex import outputs
from ctxladder_core.agents.codex.catalogue import is_listed, writes_scripts
from ctxladder_core.agents.kit.scripts import PATCH_START, read_patch, read_script, write_patch
from ctxladder_core.agents.kit.tools import Arguments, Tools, has_only, json_call, objects_at, text_at, todo_call
from ctxladder_core.conversation.calls import Ask, Call, Delegate, EncodedCall, Output, Read, Shell
from ctxladder_core.conversation.entry import Act
from ctxladder_core.records.decoding import compact_json

_DIRECT_TOOLS = frozenset({"exec_command", "write_stdin", "view_image", "request_user_input"})
_SUBAGENT_TOOLS = ("spawn_agent", "wait_agent", "close_agent", "followup_task", "send_input")
_SHELL_OPTIONS = (
    "workdir", "working_directory", "type", "login", "yield_time_ms", "timeout_ms", "max_output_tokens",
    "sandbox_permissions", "with_escalated_permissions", "justification", "prefix_rule",
)  # fmt: skip
"""They say where a command runs, how long to wait and whom to ask, and do not change what it does."""
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


class CodexTools(Tools):
    acts = {
        "view_image": Act.READ,
        "apply_patch": Act.EDIT,
        **dict.fromkeys(("exec", "exec_command", "shell", "shell_command", "local_shell"), Act.RUN),
        "update_plan": Act.PLAN,
        **dict.fromkeys(("write_stdin", "wait", "request_user_input", *_SUBAGENT_TOOLS), Act.OTHER),
    }

    def decode(self, tool: str, arguments: Arguments) -> Call:
        match tool, arguments:
            case ("exec", str(script)) | ("exec", {"input": str(script)}):
                return self._script(script)
            case ("apply_patch", str(patch)) | ("apply_patch", {"input": str(patch)}):
                return read_patch(patch)
            case "exec_command" | "shell" | "shell_command" | "local_shell", dict(fields):
                return _shell(fields.get("cmd") or fields.get("command"), fields)
            case "view_image", {"path": str(path)}:
                return Call((Read(path),), path.lower().endswith(_IMAGES))
            case "update_plan", dict(fields) if isinstance(fields.get("plan"), list):
                return todo_call(objects_at(fields, "plan"), "step", has_only(fields, "plan"))
            case "request_user_input", _:
                return Call((Ask(),))
            case _, dict(fields) if tool in _SUBAGENT_TOOLS:
                return Call((Delegate(text_at(fields, "task_name") or text_at(fields, "message")),))
        return Call()

    def _script(self, text: str) -> Call:
        script = read_script(text)
        calls = [self.decode(tool, arguments) for tool, arguments in script.calls if tool != "exec"]
        exact = script.plain and 0 < len(calls) == len(script.calls) and all(call.exact for call in calls)
        return Call(tuple(action for call in calls for action in call.actions), exact)

    def unwrap(self, tool: str, output: str) -> Output:
        return outputs.conclusions(output) if tool in _SUBAGENT_TOOLS else outputs.unwrap(output)

    def offered(self, model: str | None) -> frozenset[str]:
        if writes_scripts(model):
            return frozenset({"exec", "wait", "request_user_input"})
        return _DIRECT_TOOLS | ({"apply_patch"} if is_listed(model) else set())

    def encode(self, call: Call, model: str | None) -> EncodedCall | None:
        direct = _direct(call) if call.exact else None
        if direct is None or not writes_scripts(model):
            return direct if direct and direct.tool in self.offered(model) else None
        made = f"await tools.{direct.tool}({compact_json(direct.input) if direct.freeform else direct.input})"
        scripts = {"exec_command": f"text(({made}).output);", "view_image": f"image(({made}).image_url);"}
        return replace(direct, tool="exec", input=scripts.get(direct.tool, f"text({made});"), freeform=True)


def _shell(command: object, fields: dict[str, object]) -> Call:
    match command:
        case ["apply_patch", str(patch)]:
            return read_patch(patch)
        case str(line) | [_, "-c" | "-lc", str(line)]:
            pass
        case [str(), *_] as words:
            line = shlex.join(map(str, words))
        case _:
            return Call()
    shell = Shell(line, text_at(fields, "workdir") or text_at(fields, "working_directory"))
    if PATCH_START in line:  # The client applies it itself: no other shell has an `apply_patch`.
        return Call((shell, *read_patch(line).actions))
    return Call((shell,), has_only(fields, "cmd", "command", *_SHELL_OPTIONS))


def _direct(call: Call) -> EncodedCall | None:
    match call.actions:
        case (Shell(command, workdir),):
            return json_call("exec_command", cmd=command, workdir=workdir or None)
        case (Read(path),) if path.lower().endswith(_IMAGES):
            return json_call("view_image", path=path)
        case (Read() as read,):
            return json_call("exec_command", cmd=_reading(read))
    patch = write_patch(call.actions)
    return EncodedCall("apply_patch", patch, freeform=True) if patch else None


def _reading(read: Read) -> str:
    """The command that prints what the read showed."""
    path = shlex.quote(f"./{read.path}" if read.path.startswith("-") else read.path)
    whole = f"nl -ba {path}" if read.numbered else f"cat {path}"
    if read.first_line is None and read.line_count is None:
        return whole
    first = read.first_line or 1
    lines = f"sed -n '{first},{first + read.line_count - 1 if read.line_count else '$'}p'"
    return f"{whole} | {lines}" if read.numbered else f"{lines} {path}"
