"""Where the work of a session stands: what was asked, what was done, and what is left."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.base.text import counted, without_tags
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
_MOST_REQUESTS = 4
_ANSWERED = {Ending.FINISHED: True, Ending.UNFINISHED: None, Ending.STOPPED: False}
_URGING = re.compile(
    r"(?:(?:please|pls|ok|okay|now|just)\W*+)*+(?:continue|go on|carry on|keep going|resume|proceed|try again|retry)"
    r"(?: (?:from )?where you (?:left off|were|stopped)| working)?(?:\W*+please)?\W*+",
    re.IGNORECASE,
)
_BY_ITS_NAME = re.compile(
    r"(?:AGENTS|CLAUDE|GEMINI|CONTRIBUTING|SKILL)[\w.]{0,40}$|(?i:(?<![a-z])(?:plan|spec|rule)s?(?![a-z]))"
)
_PROMPTS_READ = 100
DOCUMENTS = (".md", ".mdc", ".rst", ".txt")


def is_urging(prompt: Entry) -> bool:
    """Whether a prompt only tells the agent to go on, and so is no request."""
    return prompt.subject == CARRY_ON or (prompt.chars < SHORT_REQUEST and bool(_URGING.fullmatch(prompt.subject)))


def leans_on_others(prompt: Entry) -> bool:
    """A command stands alone, however short."""
    return prompt.chars < SHORT_REQUEST and not prompt.subject.startswith("/")


def as_typed(prompt: str) -> str:
    return " ".join(without_tags(prompt).split()) if prompt.startswith(("<command-", "<ide_")) else prompt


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
    """The last edit, if it failed."""
    tests: LastTests | None
    unknown_calls: tuple[Entry, ...]
    """The calls of the last turn that have no result."""

    @property
    def standing(self) -> str:
        """How the request stands, in words."""
        return {True: "answered", None: "replied to, perhaps in full", False: "still open"}[self.answered]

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
    spoken = [entry.kind for entry in turn if entry.kind in (PROMPT, REPLY, CALL, RESULT)]
    unknown = [call for call in unanswered(turn) if call.number not in without]
    failed = set(_failed_calls(everything))
    void = {call.number for call in (*failed, *unknown)}
    acts = {Act.EDIT, Act.PLAN, Act.TASK}
    done = [entry for entry in entries[:-_SCRIPTED_ENTRIES] if entry.act in acts]
    done += [entry for entry in entries[-_SCRIPTED_ENTRIES:] if entry.act in acts or entry.act is Act.RUN]
    edits = [call for call in done if call.act is Act.EDIT]
    subjects = dict.fromkeys(call.subject for call in reversed(edits) if call.number not in void)
    planning = [call for call in done if call.act is not Act.EDIT and call.number not in void]
    changes = list(_back_to_a_whole_list(conversation, planning))
    prompts = [entry for entry in entries if entry.kind is PROMPT and not is_urging(entry)]
    request = _request(prompts)
    return WorkState(
        prompts=tuple(prompts),
        request=request,
        questions=_questions(recent, request),
        last_reply=next((entry for entry in reversed(recent) if is_said(entry)), None),
        answered=_ANSWERED[conversation.ending] if spoken[-1:] == [REPLY] else False,
        tasks=_tasks([action for _, action in reversed(changes)]),
        turns_since_tasks=_requests_after(changes[0][0], entries) if changes else 0,
        changed_files=tuple(dict.fromkeys(path for files in subjects for path in files.split("\n") if path.strip())),
        failed_edit=edits[-1] if edits and edits[-1] in failed else None,
        tests=last_tests(conversation, recent),
        unknown_calls=tuple(unknown),
    )


def followed_files(conversation: Conversation, prompts: Sequence[Entry], without: Collection[int]) -> list[str]:
    """The documents that the agent used whose names are those of rules or plans; and those that it was told to read."""
    entries = conversation.entries
    ends = (*entries[:_SCRIPTED_ENTRIES], *entries[_SCRIPTED_ENTRIES:][-RECENT_ENTRIES:])
    void = {*without, *(call.number for call in _failed_calls(ends))}
    calls = [
        entry
        for entry in reversed(ends)
        if entry.act in (Act.READ, Act.EDIT) or (entry.act is Act.RUN and SHOWS_A_FILE.search(entry.subject))
    ]
    paths = {path.rpartition("/")[2]: path for call in calls if call.number not in void for path in _documents(call)}
    if not paths:
        return []
    said = "\n".join(conversation.read(prompt) for prompt in (*prompts[:1], *prompts[1:][-_PROMPTS_READ:]))
    edited = {path for call in calls if call.act is Act.EDIT for path in _documents(call)}
    return [
        path
        for name, path in paths.items()
        if (name in said and path not in edited) or _BY_ITS_NAME.search(path.removeprefix(f"{conversation.cwd}/"))
    ]


def _documents(call: Entry) -> list[str]:
    words = re.split(r"[\s'\";|&]+", call.subject) if call.act is Act.RUN else call.subject.split("\n")
    return [word for word in words if word.endswith(DOCUMENTS)]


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
        elif entry.kind is PROMPT and not is_urging(entry):
            if reply and entry in request and leans_on_others(entry):
                questions[entry] = reply
            reply = None
    return questions


def _requests_after(call: Entry, entries: Sequence[Entry]) -> int:
    later = takewhile(lambda entry: entry is not call, reversed(entries))
    return sum([entry.kind is PROMPT and not is_urging(entry) for entry in later])


def _failed_calls(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Some providers give many calls one id. So from the end back, each call takes the last result that is left."""
    results: dict[str, deque[Entry]] = {entry.call_id: deque() for entry in entries if entry.failed}
    for entry in reversed([entry for entry in entries if entry.call_id in results]):
        if entry.kind is RESULT:
            results[entry.call_id].append(entry)
        elif entry.kind is CALL and results[entry.call_id] and results[entry.call_id].popleft().failed:
            yield entry


def _tasks(actions: Sequence[Todo | TodoChange]) -> tuple[Task, ...]:
    """The latest whole list, with the changes since."""
    tasks: dict[str, Task] = {}
    for action in actions:
        if isinstance(action, Todo):
            tasks = {task.id or str(place): task for place, task in enumerate(action.tasks, 1)}
        elif not action.task.id:
            tasks[str(len(tasks) + 1)] = action.task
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
