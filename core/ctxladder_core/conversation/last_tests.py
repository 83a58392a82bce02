"""How the last run of the tests ended, and whether that still holds."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import islice

from msgspec import Struct

from ctxladder_core.conversation.calls import Delegate, Output, Shell
from ctxladder_core.conversation.commands import TEST_COMMAND, may_write, unquoted
from ctxladder_core.conversation.entry import CALL, NOTE, RESULT, Act, Entry
from ctxladder_core.conversation.model import Conversation

_VERDICT_CHARS = 20_000
_MOST_FOLLOWED = 200
"""Entries after a run that went on in the background, in which its end is looked for."""
_MOST_NAMED = 5
_UNMISTAKABLE = 6
"""Characters. A shorter handle of a process may be any number in a command."""

_SAYS_FAILED = re.compile(
    r"\b(?<!Found )[1-9]\d* (?:failed|failing|failures?|errors?)\b|^[ \t]*+(?:--- )?FAIL(?:ED)?\b|"
    r"\b(?:Failed|Failures): [1-9]",
    re.MULTILINE,
)
_SAYS_PASSED = re.compile(
    r"\b[1-9]\d* (?:passed|passing)\b|\b0 failures\b|"
    r"(?:^|\] )(?:ok|OK|PASS|DONE [1-9]\d* tests)\b|\b(?:Failed|Failures): 0",
    re.MULTILINE,
)
_STATED_CODE = re.compile(r"\b(?:exit(?:[ _]?(?:code|status))?|rc) ?[=:> ] ?(\d{1,3})\b", re.IGNORECASE)
_HANDLE = re.compile(r"\bID:? (\w{1,40})")
_FAILING = re.compile(
    r"^[ \t]*+(?:--- FAIL: |(?:FAIL(?:ED)?|ERROR):? (?=\S*(?:::|test))|test (?=\S+ \.\.\. FAILED))"
    r"([\w./:\[\]-]{3,120})",
    re.MULTILINE,
)
_PAST_A_PIPE = re.compile("pipestatus|pipefail", re.IGNORECASE)
_OWN_STEP = re.compile(r"(?:>&|&>|[^;&|\n]|\|(?!\|))*+")
_STATES_ITS_CODE = re.compile(r"[;\n]\s*+(?:echo|printf|\w++=)")
_RUNS_NONE = re.compile(r"\Ago test -c\b| --(?:version|help|collect-only|co|no-run|list)\b")


class RunResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNKNOWN = "gave no clear result"
    UNFINISHED = "had not ended"


class LastTests(Struct, frozen=True):
    command: str
    verdict: RunResult
    failing: tuple[str, ...]
    """The names of some that failed."""
    outdated_by: Entry | None
    """The latest call that changed files after they ran, or may have."""

    def sentence(self, command: str) -> str:
        """`command` is the command as the caller may show it."""
        names = f" Among those that failed: {', '.join(self.failing)}." if self.failing else ""
        since = ""
        if self.outdated_by:
            since = " Files were edited" if self.outdated_by.act is Act.EDIT else " A command may have changed files"
            since += " after that, so run them again."
        return f"The last tests run {self.verdict}: `{command}`.{names}{since}"


def last_tests(conversation: Conversation, entries: Sequence[Entry]) -> LastTests | None:
    later: list[tuple[Entry, Entry]] = []
    for place, call, result in _exchanges_backwards(entries):
        if call.act is Act.RUN and (run := _run_in(conversation, call)):
            if (output := conversation.output(call, result)).declined:
                continue
            is_a_success = output.exit_code == 0 or (conversation.decoder.flags_failures and not result.failed)
            outputs = _followed(conversation, output, result, entries[place + 1 : place + _MOST_FOLLOWED])
            verdict = _verdict(run, outputs, result.failed, is_a_success, bool(_PAST_A_PIPE.search(call.subject)))
            failing = dict.fromkeys(name for each in outputs for name in _FAILING.findall(each.text[-_VERDICT_CHARS:]))
            writers = (each for each, its_result in later if _has_written(conversation, each, its_result))
            outdated_by = next(writers, call if may_write(_parted(run)[1], conversation.cwd) else None)
            named = tuple(failing)[:_MOST_NAMED] if verdict is RunResult.FAILED else ()
            return LastTests(_shown(call.subject), verdict, named, outdated_by)
        later.append((call, result))
    return None


def _exchanges_backwards(entries: Sequence[Entry]) -> Iterator[tuple[int, Entry, Entry]]:
    results: dict[str, Entry] = {}
    for place in reversed(range(len(entries))):
        if (entry := entries[place]).kind is RESULT:
            results[entry.call_id] = entry
        elif entry.kind is CALL and entry.call_id in results:
            yield place, entry, results[entry.call_id]


def _commands(conversation: Conversation, call: Entry) -> list[str]:
    """A subject may be cut, and that of a script is only its first command."""
    return [each.command for each in conversation.call(call).actions if isinstance(each, Shell)] or [call.subject]


def _run_in(conversation: Conversation, call: Entry) -> str:
    """A call's command from its last test runner on; or nothing, if it runs no tests."""
    command = unquoted("\n".join(_commands(conversation, call))) if TEST_COMMAND.search(call.subject) else ""
    runs = (command[found.start("runner") :] for found in reversed(list(TEST_COMMAND.finditer(command))))
    return next((run for run in islice(runs, _MOST_FOLLOWED) if not _RUNS_NONE.search(_parted(run)[0])), "")


def _shown(command: str) -> str:
    """Of a script, the line that runs the tests."""
    return next((line for line in reversed(command.splitlines()) if TEST_COMMAND.search(line)), command).strip()


def _parted(run: str) -> tuple[str, str]:
    """The runner with its arguments and its pipe, and the commands after that."""
    rest = _OWN_STEP.sub("", run, count=1)
    return run.removesuffix(rest), rest.rstrip()


def _followed(conversation: Conversation, output: Output, result: Entry, later: Sequence[Entry]) -> list[Output]:
    """A run's own output; and if it went on in the background, all that names its process until it ends."""
    outputs, polls = [output], dict[str, Entry]()
    handles = set(_HANDLE.findall(conversation.read(result)[:1000])) if output.running else set()
    for entry in later:
        if not (handles and outputs[-1].running):
            break
        if entry.kind in (CALL, NOTE) and entry.act is not Act.EDIT:
            named = handles.intersection(re.findall(r"\w+", text := conversation.read(entry)[:2000]))
            is_unmistakable = any(len(handle) >= _UNMISTAKABLE for handle in named)
            if entry.kind is NOTE and is_unmistakable and (code := _STATED_CODE.search(text)):
                outputs.append(Output("", int(code[1])))
            elif entry.kind is CALL and named and (is_unmistakable or not conversation.call(entry).actions):
                polls[entry.call_id] = entry
        elif entry.kind is RESULT and (poll := polls.get(entry.call_id)):
            said = conversation.output(poll, entry)
            handles.update(_HANDLE.findall(conversation.read(entry)[:1000]) if said.running else ())
            if conversation.call(poll).actions:  # It looked at the run's log, so its own exit code says nothing.
                code = _STATED_CODE.search(said.text)
                said = Output(said.text, code and int(code[1]), running=not code)
            outputs.append(said)
    return outputs


def _verdict(
    run: str, outputs: Sequence[Output], has_failed: bool, is_a_success: bool, sees_through_pipes: bool
) -> RunResult:
    """The call's own exit code is that of the tests only if nothing comes after them, not even in a pipe."""
    text = "\n".join(each.text[-_VERDICT_CHARS:] for each in outputs)
    own, rest = _parted(run)
    is_piped = "|" in own and not sees_through_pipes
    is_last = not is_piped and not re.search(r"[;\n]|\|\||\A&(?!&)", rest)
    stated = _STATED_CODE.findall(text) if _STATES_ITS_CODE.match(rest) else []
    code = outputs[-1].exit_code
    if is_last and not outputs[-1].running and (code == 0 or (is_a_success and len(outputs) == 1)):
        return RunResult.PASSED
    if _SAYS_FAILED.search(text) or (stated and int(stated[-1]) and not is_piped):
        return RunResult.FAILED
    if outputs[-1].running and not (len(outputs) > 1 and _SAYS_PASSED.search(text)):
        return RunResult.UNFINISHED
    if stated and not is_piped:
        return RunResult.PASSED
    says_passed = _SAYS_PASSED.search(text)
    if (code or has_failed) and not (says_passed and (rest or is_piped)) and (text.strip() or not is_piped):
        return RunResult.FAILED
    return RunResult.PASSED if says_passed else RunResult.UNKNOWN


def _has_written(conversation: Conversation, call: Entry, result: Entry) -> bool:
    """A command that has failed may have got half way."""
    if call.act is Act.EDIT:
        return not result.failed
    if call.act is Act.RUN:
        commands = () if conversation.output(call, result).declined else _commands(conversation, call)
        return any(may_write(command, conversation.cwd) for command in commands)
    return call.act is Act.OTHER and any(isinstance(each, Delegate) for each in conversation.call(call).actions)
