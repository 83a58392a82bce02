"""Where the work of a session stands: what was asked, what was done, and what is left."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.base.paths import name_of
from ctxladder_core.base.text import counted
from ctxladder_core.conversation.activity import RECENT_ENTRIES, last_turn, unanswered
from ctxladder_core.conversation.calls import Task, TaskState, Todo, TodoChange
from ctxladder_core.conversation.commands import SHOWS_A_FILE
from ctxladder_core.conversation.entry import CALL, PROMPT, REPLY, RESULT, STOCK_REMARKS, Act, Entry
from ctxladder_core.conversation.last_tests import LastTests, last_tests
from ctxladder_core.conversation.model import CARRY_ON, Conversation, Ending

_SCRIPTED_ENTRIES = 300
"""A script may change the to-do list too. Every call among this many of the last entries is looked into."""
SHORT_REQUEST = 60
"""Characters. A shorter prompt, such as "yes" or "go on", leans on those before it."""
TYPED_CHARS = 4000
"""A longer prompt may hold a paste."""
_MOST_REQUESTS = 4
_ANSWERED = {Ending.FINISHED: True, Ending.UNFINISHED: None, Ending.STOPPED: False}
_URGING = re.compile(
    r"(?:(?:please|pls|ok|okay|now|just)\W*+)*+(?:continue|go on|carry on|keep going|resume|try again|retry)"
    r"(?: (?:from )?where you (?:left off|were|stopped)| working)?(?:\W*+please)?\W*+",
    re.IGNORECASE,
)
_WRAPPER = re.compile(r"<(command-message|ide_\w{1,30})>[^<]*+</\1>\s*+|</?command-(?:name|args)>")
_BEFORE_ARGUMENTS = re.compile(r"</command-name>\s*+")
_NUMBER = re.compile(r"\w++ #(\d++)")
_RULES = re.compile(r"(?:^|/)(?:AGENTS|CLAUDE|GEMINI|CONTRIBUTING|SKILL)(?:\.\w{1,20})?\.md$|/rules/[^/]++$")
_PLAN = re.compile(r"(?:^|/)(?:plans/[^/]{1,200}|(?:[^/]{0,200}[-_])?(?:plan|spec))\.md$", re.IGNORECASE)
_TOLD = re.compile(r"\b(?:follow|implement|instruct|according|describ|says|read|execut|task)", re.IGNORECASE)
_PROMPTS_READ = 100
DOCUMENTS = (".md", ".mdc", ".rst", ".txt")


def is_urging(prompt: Entry) -> bool:
    """Whether a prompt only tells the agent to go on, and so is no request."""
    return prompt.subject == CARRY_ON or bool(_URGING.fullmatch(prompt.subject))


def is_a_request(entry: Entry) -> bool:
    return entry.kind is PROMPT and not is_urging(entry)


def leans_on_others(prompt: Entry) -> bool:
    """A command stands alone, however short."""
    return len(prompt.subject) < SHORT_REQUEST and not prompt.subject.startswith("/")


def as_typed(prompt: str) -> str:
    return _WRAPPER.sub("", _BEFORE_ARGUMENTS.sub(" ", prompt)).strip() if prompt.startswith("<") else prompt


class WorkState(Struct, frozen=True):
    prompts: tuple[Entry, ...]
    """The person's own requests, oldest first. `Conversation.read` gives the text of each."""
    request: tuple[Entry, ...]
    """The last of them; and if that is short, the few before it, after the last one that can stand alone."""
    questions: dict[Entry, Entry]
    """The reply that each short one of those answers."""
    last_reply: Entry | None
    answered: bool | None
    """Whether the agent finished with the request. None if it replied, but the session marks no end."""
    tasks: tuple[Task, ...]
    turns_since_tasks: int
    changed_files: tuple[str, ...]
    """What the agent's editing tools changed, the latest first."""
    failed_edit: Entry | None
    """The last edit, if it failed of late, and not because the person refused it."""
    tests: LastTests | None
    unknown_calls: tuple[Entry, ...]
    """The calls of the last turn that have no result."""

    @property
    def standing(self) -> str:
        """How the request stands, in words."""
        return {True: "answered", None: "which has a reply", False: "still open"}[self.answered]

    @property
    def todo_title(self) -> str:
        age = counted(self.turns_since_tasks, "turn")
        return (
            f"To-do list, last changed {age} ago, and perhaps out of date" if self.turns_since_tasks else "To-do list"
        )

    def todo_lines(self, most: int) -> list[str]:
        """The tasks with their states. If there are more than `most`, those that are done are only counted."""
        done = [task for task in self.tasks if task.state is TaskState.COMPLETED]
        if self.turns_since_tasks and len(done) == len(self.tasks):
            return []
        done = done if len(self.tasks) > most else []
        lines = [f"[{task.state or TaskState.PENDING}] {task.text}" for task in self.tasks if task not in done]
        return [f"({len(done):,} completed, not listed)", *lines] if done else lines


def work_state(conversation: Conversation, without: Collection[int] = ()) -> WorkState:
    """The state of the whole session, compactions aside. It says nothing of the entries numbered in `without`."""
    everything = conversation.entries
    entries = [entry for entry in everything if entry.number not in without] if without else everything
    turn, recent = last_turn(everything), entries[-RECENT_ENTRIES:]
    spoken = [entry.kind for entry in turn if entry.kind in (PROMPT, CALL, RESULT) or is_said(entry)]
    unknown = [call for call in unanswered(turn) if call.number not in without]
    failed = dict(_failed_calls(everything))
    void = {call.number for call in (*failed, *unknown)}
    acts = {Act.EDIT, Act.PLAN, Act.TASK}
    done = [entry for entry in entries[:-_SCRIPTED_ENTRIES] if entry.act in acts]
    done += [entry for entry in entries[-_SCRIPTED_ENTRIES:] if entry.act in acts or entry.act is Act.RUN]
    edits = [call for call in done if call.act is Act.EDIT]
    subjects = dict.fromkeys(call.subject for call in reversed(edits) if call.number not in void)
    planning = [call for call in done if call.act is not Act.EDIT and call.number not in void]
    changes = list(_back_to_a_whole_list(conversation, planning))
    prompts = [entry for entry in entries if is_a_request(entry)]
    request = _request(prompts)

    def is_an_open_failure(edit: Entry) -> bool:
        return (
            edit in failed
            and not conversation.output(edit, failed[edit]).declined
            and _requests_after(edit, entries) < 2
        )

    return WorkState(
        prompts=tuple(prompts),
        request=request,
        questions=_questions(recent, request),
        last_reply=next((entry for entry in reversed(recent) if is_said(entry)), None),
        answered=_ANSWERED[conversation.ending] if spoken[-1:] == [REPLY] else False,
        tasks=_tasks(conversation, changes[::-1]),
        turns_since_tasks=_requests_after(changes[0][0], entries) if changes else 0,
        changed_files=tuple(dict.fromkeys(path for files in subjects for path in files.split("\n") if path.strip())),
        failed_edit=next(filter(is_an_open_failure, edits[-1:]), None),
        tests=last_tests(conversation, recent),
        unknown_calls=tuple(unknown),
    )


def followed_files(conversation: Conversation, prompts: Sequence[Entry], without: Collection[int]) -> list[str]:
    """The plans that the agent used; and the rules, or documents that it was told to go by, that it only read."""
    entries = conversation.entries
    ends = (*entries[:_SCRIPTED_ENTRIES], *entries[_SCRIPTED_ENTRIES:][-RECENT_ENTRIES:])
    void = {*without, *(call.number for call, _ in _failed_calls(ends))}
    paths: dict[str, str] = {}
    edited: set[str] = set()
    for call in (entry for entry in ends if entry.kind is CALL and entry.number not in void):
        for path, act in _documents(call):
            paths.pop(name := name_of(path), None)
            paths |= {name: path} if act else {}
            edited |= {name} if act is Act.EDIT else set()
    typed = (each for each in (*prompts[:1], *prompts[1:][-_PROMPTS_READ:]) if paths and each.chars < TYPED_CHARS)
    lines = (line for prompt in typed for line in conversation.read(prompt).splitlines() if _TOLD.search(line))
    told = {word.rstrip(".") for line in lines for word in re.findall(r"[\w.-]++", line)}
    return [
        path
        for name, path in reversed(paths.items())
        if _PLAN.search(path) or (name not in edited and (name in told or _RULES.search(path)))
    ]


def _documents(call: Entry) -> Iterator[tuple[str, Act | None]]:
    """Those that a call reads or edits; and with no act, those that it removes."""
    if call.act in (Act.READ, Act.EDIT):
        yield from ((path, call.act) for path in call.subject.split("\n") if path.endswith(DOCUMENTS))
    elif call.act is Act.RUN and any(ending in call.subject for ending in DOCUMENTS):
        for step in map(str.strip, re.split(r"[;|&\n]++", call.subject)):
            if (removes := step.startswith(("rm ", "git rm "))) or SHOWS_A_FILE.match(step):
                paths = (word for word in re.split(r"[\s'\"]++", step) if word.endswith(DOCUMENTS))
                yield from ((path, None if removes else Act.READ) for path in paths)


def is_said(entry: Entry) -> bool:
    return entry.kind is REPLY and entry.digest not in STOCK_REMARKS


def _request(prompts: Sequence[Entry]) -> tuple[Entry, ...]:
    short = list(takewhile(leans_on_others, reversed(prompts)))
    return (*prompts[: len(prompts) - len(short)][-1:], *reversed(short[: _MOST_REQUESTS - 1]))


def _questions(entries: Sequence[Entry], request: Sequence[Entry]) -> dict[Entry, Entry]:
    questions, reply = {}, None
    for entry in entries:
        if is_said(entry):
            reply = entry
        elif is_a_request(entry):
            if reply and entry in request and leans_on_others(entry):
                questions[entry] = reply
            reply = None
    return questions


def _requests_after(call: Entry, entries: Sequence[Entry]) -> int:
    later = takewhile(lambda entry: entry is not call, reversed(entries))
    return sum(map(is_a_request, later))


def _failed_calls(entries: Sequence[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """Some providers give many calls one id. So from the end back, each call takes the last result that is left."""
    results: dict[str, deque[Entry]] = {entry.call_id: deque() for entry in entries if entry.failed}
    for entry in reversed([entry for entry in entries if entry.call_id in results]):
        if entry.kind is RESULT:
            results[entry.call_id].append(entry)
        elif entry.kind is CALL and results[entry.call_id] and (result := results[entry.call_id].popleft()).failed:
            yield entry, result


def _tasks(conversation: Conversation, changes: Sequence[tuple[Entry, Todo | TodoChange]]) -> tuple[Task, ...]:
    """The latest whole list, with the changes since. A new task with a number that is taken starts a new list."""
    tasks: dict[str, Task] = {}
    calls = {call.call_id for call, action in changes if isinstance(action, TodoChange) and not action.task.id}
    results = (entry for entry in conversation.entries if entry.call_id in calls and entry.kind is RESULT)
    numbers = {result.call_id: found[1] for result in results if (found := _NUMBER.match(conversation.read(result)))}
    for call, action in changes:
        if isinstance(action, Todo):
            tasks = {task.id or str(place): task for place, task in enumerate(action.tasks, 1)}
        elif not action.task.id:
            number = numbers.get(call.call_id, str(len(tasks) + 1))
            if number in tasks:
                tasks.clear()
            tasks[number] = action.task
        elif old := tasks.get(action.task.id):
            tasks[action.task.id] = replace(
                old, text=action.task.text or old.text, state=action.task.state or old.state
            )
    return tuple(task for task in tasks.values() if task.state is not TaskState.CANCELLED)


def _back_to_a_whole_list(
    conversation: Conversation, calls: Sequence[Entry]
) -> Iterator[tuple[Entry, Todo | TodoChange]]:
    for call in reversed(calls):
        for action in reversed(conversation.call(call).actions):
            if isinstance(action, Todo | TodoChange):
                yield call, action
            if isinstance(action, Todo):
                return
