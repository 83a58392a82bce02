"""Tool calls in no agent's words. Each agent decodes its own calls to these, and encodes those that it can."""

from enum import StrEnum

from msgspec import Struct


class Shell(Struct, frozen=True):
    command: str
    workdir: str = ""


class Read(Struct, frozen=True):
    path: str
    first_line: int | None = None
    """Counted from 1."""
    line_count: int | None = None
    numbered: bool = False
    """The result has each line's number before it."""


class Replacement(Struct, frozen=True):
    path: str
    old: str
    new: str
    everywhere: bool = False


class Edit(Struct, frozen=True):
    """Replaces texts in files. A hunk of a patch is one replacement, with its context on both sides."""

    replacements: tuple[Replacement, ...]


class Write(Struct, frozen=True):
    path: str
    content: str


class Search(Struct, frozen=True):
    """Looks for a regular expression in files or, with none, for the files that match `glob`."""

    pattern: str = ""
    path: str = ""
    glob: str = ""


class TaskState(StrEnum):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


class Task(Struct, frozen=True):
    text: str
    state: TaskState | None = TaskState.PENDING
    id: str = ""


class Todo(Struct, frozen=True):
    """States the whole to-do list."""

    tasks: tuple[Task, ...]


class TodoChange(Struct, frozen=True):
    """Adds a task, which the agent numbers from 1; or, given its id, changes the text or state that is not empty."""

    task: Task


class Delegate(Struct, frozen=True):
    """Gives work to a subagent, or waits for one. The result is the subagent's conclusion."""

    task: str = ""


class Ask(Struct, frozen=True):
    """Asks the person. The result is their answer."""


Operation = Shell | Read | Edit | Write | Search | Todo | TodoChange | Delegate | Ask


class Call(Struct, frozen=True):
    """What a call does: one thing, several if it is a script or a patch, or nothing that we know."""

    actions: tuple[Operation, ...] = ()
    exact: bool = False
    """The actions are all that it does, so another agent's tool can stand for it."""


class EncodedCall(Struct, frozen=True):
    """A call as one agent's model would write it."""

    tool: str
    input: str
    freeform: bool = False
    """The input is plain text, not a JSON object."""


class Output(Struct, frozen=True):
    """A result without the lines that its agent wraps around it."""

    text: str
    exit_code: int | None = None
    declined: bool = False
    """The person refused the call. The text is then their own reason, if they gave one."""
    running: bool = False
    """The work went on in the background, so the text is not its outcome."""


class CallDecoder:
    """Reads the calls and results of one session. This one knows no tool."""

    flags_failures = False
    """Every command that fails is marked so, even where no exit code is stated."""

    def call(self, tool: str, text: str) -> Call:
        return Call()

    def output(self, tool: str, text: str) -> Output:
        return Output(text)
