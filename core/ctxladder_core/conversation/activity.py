"""What a history says about the work: its turns, its open errors, and where it stands.

The facts come from what the person said and from the calls that the agent made. Of a result, only whether it failed is
used, so nothing here quotes a tool's output. Few bodies are read, however long the session is.
"""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.conversation.calls import Task, TaskState, Todo, TodoChange
from ctxladder_core.conversation.entry import CALL, IMAGE, NOTE, PROMPT, REPLY, RESULT, Act, Entry
from ctxladder_core.conversation.model import CARRY_ON, Conversation, Ending, Lineage, count_spoken

RECENT_ENTRIES = 4000


def turn_starts(history: Sequence[Entry]) -> list[int]:
    """Where each user turn starts: at its prompt, or at what was sent along with it."""
    starts = []
    for index in [index for index, entry in enumerate(history) if entry.kind is PROMPT]:
        span = history[index].span
        while index and (before := history[index - 1]).span is span and before.kind in (IMAGE, NOTE):
            if before.call_id:
                break
            index -= 1
        starts.append(index)
    return starts


def last_turn(history: Sequence[Entry]) -> Sequence[Entry]:
    """The entries from the last prompt on."""
    start = next((index for index in reversed(range(len(history))) if history[index].kind is PROMPT), 0)
    return history[start:]


def unanswered(entries: Sequence[Entry]) -> list[Entry]:
    """The calls that have no result."""
    results: dict[str, int] = {}
    for entry in entries:
        if entry.kind is RESULT:
            results[entry.call_id] = results.get(entry.call_id, 0) + 1
    calls = []
    for entry in entries:
        if entry.kind is CALL:
            results[entry.call_id] = results.get(entry.call_id, 0) - 1
            if results[entry.call_id] < 0:
                calls.append(entry)
    return calls


def exchanges(history: Sequence[Entry], start: int = 0, end: int | None = None) -> dict[int, int]:
    """Map the index of each call between two places to that of its result, in a mended history."""
    start = max(0, start)
    pairs: dict[int, int] = {}
    waiting: dict[str, int] = {}
    for index, entry in enumerate(history[start:end], start):
        if entry.kind is CALL:
            waiting[entry.call_id] = pairs[index] = index
        elif entry.kind is RESULT and (call := waiting.pop(entry.call_id, None)) is not None:
            pairs[call] = index
    return pairs


def exchanges_around(history: Sequence[Entry], call: int) -> dict[int, int]:
    """The exchanges of the batch of parallel calls that holds `call`."""
    start = end = call
    while start and history[start - 1].kind in (CALL, REPLY):
        start -= 1
    while history[end].kind is not RESULT:
        end += 1
    while end < len(history) and history[end].call_id and history[end].kind is not CALL:
        end += 1
    return exchanges(history, start, end)


def with_attachments(history: Sequence[Entry], result: int) -> range:
    """The indexes of a result and of the images and notes inside it."""
    end = result + 1
    while end < len(history) and history[end].call_id and history[end].kind in (IMAGE, NOTE):
        end += 1
    return range(result, end)


def open_errors(history: Sequence[Entry], pairs: dict[int, int]) -> Iterator[tuple[int, int]]:
    """The failed ones of `exchanges(history)` that nothing later resolved, newest first.

    An error is resolved when the same tool later succeeds on the same command or file.
    """
    succeeded = set()
    for call, result in reversed(pairs.items()):
        attempt = history[call].attempt
        if not history[result].failed:
            succeeded.add(attempt)
        elif attempt not in succeeded:
            yield call, result


def latest_open_errors(history: Sequence[Entry]) -> Iterator[tuple[int, int]]:
    """Of the recent open errors, the last of each attempt. One that is further back has been left behind."""
    seen = set()
    for call, result in open_errors(history, exchanges(history, len(history) - RECENT_ENTRIES)):
        if history[call].attempt not in seen:
            seen.add(history[call].attempt)
            yield call, result


def changed_files(entries: Sequence[Entry]) -> list[str]:
    """The files that calls set out to edit among the last entries, the latest first."""
    edit = Act.EDIT
    subjects = dict.fromkeys(entry.subject for entry in reversed(entries[-RECENT_ENTRIES:]) if entry.act is edit)
    return list(dict.fromkeys(path for subject in subjects for path in subject.split("\n") if path.strip()))


_SCRIPTED_ENTRIES = 300
"""A script may change the to-do list too. Every call among this many of the last entries is looked into."""
SHORT_REQUEST = 60
"""Characters. A shorter prompt, such as "yes" or "go on", leans on those before it."""
_MOST_REQUESTS = 4
_VERDICT_CHARS = 20_000
_ANSWERED = {Ending.FINISHED: True, Ending.UNFINISHED: None, Ending.STOPPED: False}

_TEST_COMMAND = re.compile(
    r"(?:^|[;&|(\n]|-l?c ['\"]?)[^\S\n]*+"
    # Each wrapper is read in one way only, or the ways would multiply with the flags.
    r"""(?>(?:\w++=(?:"[^"\n]{0,300}+"|'[^'\n]{0,300}+'|\[secret [^\]]{0,30}+\]|\S){0,300}+"""
    r"|env|time|timeout \S++|npx|bunx|\w++ (?:run|exec)(?: -\S++)*+|\S{0,300}python[\d.]*+ -m)"
    r"\s++){0,20}?(?:\S{0,300}/)?"
    r"(?:pytest|unittest|jest|vitest|rspec|ctest|tox|nox|phpunit|cargo nextest|"
    r"(?:go|cargo|npm|pnpm|yarn|bun|deno|make|just|mise|mvn|gradlew?|dotnet|swift|mix)(?: run)? test|"
    r"(?:make|just|mise)(?: run)? (?:check|ci))\b"
)
_SAYS_FAILED = re.compile(r"\b[1-9]\d* (?:failed|failing|failures?|errors?)\b|^(?:--- )?FAIL(?:ED)?\b", re.MULTILINE)
_SAYS_PASSED = re.compile(r"\b[1-9]\d* (?:passed|passing)\b|\b0 failures\b|^(?:ok|OK|PASS)\b", re.MULTILINE)


class RunResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNKNOWN = "unknown"


class LastTests(Struct, frozen=True):
    command: str
    verdict: RunResult
    outdated: bool
    """Files were edited after they ran."""

    def sentence(self, command: str) -> str:
        """`command` is the command as the caller may show it."""
        outcome = "gave no clear result" if self.verdict is RunResult.UNKNOWN else self.verdict
        return f"The last tests run {outcome}: `{command}`.{' Files were edited after that.' if self.outdated else ''}"


class WorkState(Struct, frozen=True):
    prompts: tuple[Entry, ...]
    """The person's own words, oldest first. `Conversation.read` gives the text of each."""
    answered: bool | None
    """Whether the agent finished with the last of them. None if it replied, but the session marks no end."""
    tasks: tuple[Task, ...]
    changed_files: tuple[str, ...]
    """What the agent's editing tools changed, the latest first."""
    tests: LastTests | None
    unknown_calls: tuple[Entry, ...]
    """The calls of the last turn that have no result."""

    @property
    def request(self) -> tuple[Entry, ...]:
        """The last prompt; and before it, if it is short, those back to one that can stand alone."""
        latest = self.prompts[-_MOST_REQUESTS:]
        start = max((place for place, prompt in enumerate(latest) if prompt.chars >= SHORT_REQUEST), default=0)
        return latest[start:]

    @property
    def standing(self) -> str:
        """How the request stands, in words."""
        return {True: "answered", None: "replied to, perhaps in full", False: "still open"}[self.answered]

    def todo_lines(self, most: int) -> list[str]:
        """The tasks with their states. If there are more than `most`, those that are done are only counted."""
        done = [task for task in self.tasks if task.state is TaskState.COMPLETED] if len(self.tasks) > most else []
        lines = [f"[{task.state or TaskState.PENDING}] {task.text}" for task in self.tasks if task not in done]
        return [f"({len(done):,} completed, not listed)", *lines] if done else lines


def work_state(conversation: Conversation, without: Collection[int] = ()) -> WorkState:
    """The state of the whole session, compactions aside. It says nothing of the entries numbered in `without`."""
    everything = conversation.entries
    entries = [entry for entry in everything if entry.number not in without] if without else everything
    turn = last_turn(everything)
    spoken = [entry.kind for entry in turn if entry.kind in (PROMPT, REPLY, CALL, RESULT)]
    unknown = [call for call in unanswered(turn) if call.number not in without]
    void = {call.number for call in (*_failed_calls(everything), *unknown)}
    acts = {Act.EDIT, Act.PLAN, Act.TASK}
    done = [entry for entry in entries[:-_SCRIPTED_ENTRIES] if entry.act in acts]
    done += [entry for entry in entries[-_SCRIPTED_ENTRIES:] if entry.act in acts or entry.act is Act.RUN]
    edits = [call for call in done if call.act is Act.EDIT and call.number not in void]
    planning = [call for call in done if call.act is not Act.EDIT and call.number not in void]
    subjects = dict.fromkeys(call.subject for call in reversed(edits))
    return WorkState(
        prompts=tuple([entry for entry in entries if entry.kind is PROMPT and entry.subject != CARRY_ON]),
        answered=_ANSWERED[conversation.ending] if spoken[-1:] == [REPLY] else False,
        tasks=_tasks(conversation, planning),
        changed_files=tuple(dict.fromkeys(path for files in subjects for path in files.split("\n") if path.strip())),
        tests=_last_tests(conversation, entries[-RECENT_ENTRIES:]),
        unknown_calls=tuple(unknown),
    )


def _failed_calls(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Some providers give many calls one id. So from the end back, each call takes the last result that is left."""
    results: dict[str, deque[Entry]] = {entry.call_id: deque() for entry in entries if entry.failed}
    for entry in reversed([entry for entry in entries if entry.call_id in results]):
        if entry.kind is RESULT:
            results[entry.call_id].append(entry)
        elif entry.kind is CALL and results[entry.call_id] and results[entry.call_id].popleft().failed:
            yield entry


def _tasks(conversation: Conversation, calls: Sequence[Entry]) -> tuple[Task, ...]:
    """The latest whole list, with the changes since."""
    tasks: dict[str, Task] = {}
    for action in reversed(list(_back_to_a_whole_list(conversation, calls))):
        if isinstance(action, Todo):
            tasks = {task.id or str(place): task for place, task in enumerate(action.tasks, 1)}
        elif not action.task.id:
            tasks[str(len(tasks) + 1)] = action.task
        elif old := tasks.get(action.task.id):
            tasks[action.task.id] = replace(
                old, text=action.task.text or old.text, state=action.task.state or old.state
            )
    return tuple(task for task in tasks.values() if task.state is not TaskState.CANCELLED)


def _back_to_a_whole_list(conversation: Conversation, calls: Sequence[Entry]) -> Iterator[Todo | TodoChange]:
    for call in reversed(calls):
        for action in reversed(conversation.call(call).actions):
            if isinstance(action, Todo | TodoChange):
                yield action
            if isinstance(action, Todo):
                return


def _last_tests(conversation: Conversation, entries: Sequence[Entry]) -> LastTests | None:
    results: dict[str, Entry] = {}
    outdated = False
    for entry in reversed(entries):
        if entry.kind is RESULT:
            results[entry.call_id] = entry
        elif entry.act is Act.EDIT:
            outdated |= entry.call_id in results and not results[entry.call_id].failed
        elif entry.act is Act.RUN and entry.call_id in results and _TEST_COMMAND.search(entry.subject):
            output = conversation.output(entry, results[entry.call_id])
            if output.declined:
                continue
            # A pipe hides the exit code, so the output is asked too.
            end = output.text[-_VERDICT_CHARS:]
            if results[entry.call_id].failed or output.exit_code or _SAYS_FAILED.search(end):
                verdict = RunResult.FAILED
            elif output.running:
                verdict = RunResult.UNKNOWN
            elif _SAYS_PASSED.search(end) or (output.exit_code == 0 and "|" not in entry.subject):
                verdict = RunResult.PASSED
            else:
                verdict = RunResult.UNKNOWN
            return LastTests(entry.subject, verdict, outdated)
    return None


def open_calls(conversation: Conversation) -> list[Entry]:
    return unanswered(last_turn(conversation.entries))


def checkpoint_entry(conversation: Conversation) -> Entry | None:
    """The last reply or answered call."""
    answered = set()
    for entry in reversed(conversation.entries):
        if entry.kind is RESULT:
            answered.add(entry.call_id)
        elif entry.kind is REPLY or (entry.kind is CALL and entry.call_id in answered):
            return entry
    return None


def is_unanswered(conversation: Conversation) -> bool:
    """Whether the model owes a reply. An export that ends in an open request has not asked it yet."""
    kinds = (entry.kind for entry in reversed(conversation.entries) if entry.kind in (PROMPT, REPLY, CALL, RESULT))
    last = next(kinds, None)
    if conversation.ending is Ending.FINISHED:
        return last is PROMPT and not conversation.lineage
    return last in (PROMPT, RESULT)


def spoken_since_export(conversation: Conversation, lineage: Lineage) -> int:
    """How many prompts, replies and calls an export has gained. The first release did not say how many it wrote."""
    if lineage.session_id:
        return max(0, count_spoken(conversation.entries) - lineage.spoken)
    readings = conversation.readings
    return count_spoken(conversation.entries[readings[0].start :]) if readings else 0


def last_spoken(conversation: Conversation, count: int) -> Conversation:
    """The end of a conversation that has so many prompts, replies and calls."""
    entries = conversation.entries
    places = (place for place in reversed(range(len(entries))) if entries[place].kind in (PROMPT, REPLY, CALL))
    return replace(conversation, entries=entries[min(islice(places, count), default=len(entries)) :])
