"""Takes off what Codex wraps around a tool's output."""

import re
from typing import Any

from msgspec.structs import replace

from ctxladder_core.agents.kit.tools import parse_arguments
from ctxladder_core.conversation.calls import Output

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


def unwrap(output: str) -> Output:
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


def conclusions(output: str) -> Output:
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
