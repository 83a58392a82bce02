"""Codex's tools, and what it wraps around their output.

Most models get them inside one tool, `exec`, which takes a script; the others get them directly.
"""

import re
import shlex
from typing import Any

from msgspec.structs import replace

from ctxladder_core.agents.kit.tools import (
    PATCH_START,
    Arguments,
    Tools,
    has_only,
    json_call,
    objects_at,
    parse_arguments,
    read_patch,
    read_script,
    text_at,
    todo_call,
    write_patch,
)
from ctxladder_core.base.paths import name_of
from ctxladder_core.conversation.calls import Ask, Call, Delegate, EncodedCall, Output, Read, Shell
from ctxladder_core.conversation.entry import Act
from ctxladder_core.records.decoding import compact_json

_DIRECT_TOOLS = frozenset({"exec_command", "write_stdin", "view_image", "request_user_input"})
SUBAGENT_TOOLS = ("spawn_agent", "wait_agent", "close_agent", "followup_task", "send_input", "send_message")
_SHELL_OPTIONS = (
    "workdir", "working_directory", "type", "login", "yield_time_ms", "timeout_ms", "max_output_tokens",
    "sandbox_permissions", "with_escalated_permissions", "justification", "prefix_rule",
)  # fmt: skip
"""They say where a command runs, how long to wait and whom to ask, and do not change what it does."""
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


_HEADER = re.compile(
    r"(?:Command: .{0,20000}?\n(?=Chunk ID: ))?"
    r"(?P<lines>(?:(?:Chunk ID:|Wall time|Process |Exit code:|Original token count:|Total output lines:|Script )"
    r"[^\n]*+\n){1,20})"
    r"Output:(?:\n|\Z)",
    re.DOTALL,
)
_EXIT_CODE = re.compile(r"(?:exited with code|Exit code:) (-?\d{1,10})\n")
_PRINTED_EXIT_CODE = re.compile(r"(?:\A|\n)exit(?:_code)?=(-?\d{1,10}|undefined)\Z")
_PRINTED_RESULT = re.compile(r'^\{\s*"chunk_id":(?:[^"{}\\]++|"(?:[^"\\]++|\\.)*+")*+\}', re.MULTILINE)
_DECLINED = re.compile(r"(?:exec command|patch) rejected by user|exec_command failed .*Rejected\(\"rejected by user")

_LISTED = re.compile(r"gpt-(?:5\.[5-9]|[6-9]|daybreak)|codex-auto-review")
_DIRECT = "gpt-5.5"
_POWERSHELL = ("powershell", "pwsh")
_WITH_FIRST_SUBAGENTS = ("gpt-5.6-luna", "codex-auto-review")
COMMON_MODEL = "gpt-6.1-sol"
"""One that every version that we know lists, for a record that must name a model."""


def is_listed(model: str | None) -> bool:
    """One that the client does not list gets plainer tools and shorter results. With none named, it takes the first."""
    return model is None or bool(_LISTED.match(model))


def writes_scripts(model: str | None) -> bool:
    return is_listed(model) and not (model or "").startswith(_DIRECT)


def result_bytes(model: str | None) -> int:
    """The client cuts a longer result before it sends it."""
    return 48_000 if is_listed(model) else 12_000


def multi_agent_version(model: str | None) -> str | None:
    """Which subagent tools a new thread gets."""
    if not writes_scripts(model):
        return None
    return "v1" if model in _WITH_FIRST_SUBAGENTS else "v2"


def largest_context(model: str | None) -> int:
    """The most that `model_context_window` can ask for."""
    return 872_000 if writes_scripts(model) else 272_000


class CodexTools(Tools):
    acts = {
        "view_image": Act.READ,
        "apply_patch": Act.EDIT,
        **dict.fromkeys(("exec", "exec_command", "shell", "shell_command", "local_shell"), Act.RUN),
        "update_plan": Act.PLAN,
        **dict.fromkeys(("write_stdin", "wait", "request_user_input", *SUBAGENT_TOOLS), Act.OTHER),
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
            case _, dict(fields) if tool in SUBAGENT_TOOLS:
                return Call((Delegate(text_at(fields, "task_name") or text_at(fields, "message")),))
        return Call()

    def _script(self, text: str) -> Call:
        script = read_script(text)
        calls = [self.decode(tool, arguments) for tool, arguments in script.calls if tool != "exec"]
        exact = script.plain and 0 < len(calls) == len(script.calls) and all(call.exact for call in calls)
        return Call(tuple(action for call in calls for action in call.actions), exact)

    def unwrap(self, tool: str, output: str) -> Output:
        return _conclusions(output) if tool in SUBAGENT_TOOLS else _unwrapped(output)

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
        case [str(program), *_, "-Command" | "-c", str(script)] if name_of(program).lower().startswith(_POWERSHELL):
            # It is not exact, since no other agent's shell would run it.
            patched = read_patch(script).actions if PATCH_START in script else ()
            return Call((Shell(script, text_at(fields, "workdir")), *patched))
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


def _unwrapped(output: str) -> Output:
    if _DECLINED.match(output):
        return Output("", declined=True)
    if header := _HEADER.match(output):
        lines, text = header["lines"], output[header.end() :]
        code = _EXIT_CODE.search(lines)
        inner = _printed(text.removeprefix("\n")) if lines.startswith("Script ") else Output(text)
        running = inner.running or " running with " in lines
        return replace(inner, exit_code=int(code[1]) if code else inner.exit_code, running=running)
    match parse_arguments(output) if output.startswith('{"output":') else None:
        case {"output": str(text), "metadata": {"exit_code": int(exit_code)}}:
            return Output(text, exit_code)
    return Output(output)


def _printed(text: str) -> Output:
    """What a script printed, which is often the whole result of each command as JSON."""
    if text.startswith("Script error:\n") and _DECLINED.match(text.partition("\n")[2]):
        return Output("", declined=True)
    if code := _PRINTED_EXIT_CODE.search(text):
        running = code[1] == "undefined"
        return Output(text[: code.start()], None if running else int(code[1]), running=running)
    results: list[dict[str, Any]] = []

    def output_of(printed: re.Match[str]) -> str:
        result = parse_arguments(printed[0]) or {}
        if not isinstance(output := result.get("output"), str):
            return printed[0]
        results.append(result)
        return output

    text = _PRINTED_RESULT.sub(output_of, text)
    codes = [code for result in results if type(code := result.get("exit_code")) is int]
    worst = max(codes, key=bool, default=None)
    return Output(text, worst, running=len(codes) < len(results))


def _conclusions(output: str) -> Output:
    """What the subagents that a call waited for, or closed, have concluded."""
    match parse_arguments(output):
        case {"status": dict(by_agent)}:
            states = list(by_agent.values())
        case {"previous_status": state}:
            states = [state]
        case _:
            states = []
    texts = [state.get("completed") if isinstance(state, dict) else None for state in states]
    finished = [text for text in texts if isinstance(text, str)]
    return Output("\n\n".join(finished) if finished and len(finished) == len(texts) else output)
