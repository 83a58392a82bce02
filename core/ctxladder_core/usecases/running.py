"""A session that its agent is running: how it stands, by the end of its file; and its recap after a compaction.

The recap is what summaries lose. It has the person's own words and the names of changed files, and never a tool's
output.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ctxladder_core.base.instants import on_the_clock
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import clip, counted
from ctxladder_core.conversation.entry import OWN_TEXT, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.work import work_state
from ctxladder_core.status.facts import Row, Status, facts_of
from ctxladder_core.status.standing import Figures, go_command
from ctxladder_core.status.threads import last_active
from ctxladder_core.store.figures import keep_figures, kept_figures
from ctxladder_core.usecases.accounts import account_at, agent_for, title_of
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.sessions import calibration_of, skim_session, status_of

MOST_BYTES = 9_500
"""Agents cut a hook's text at 10,000: some count characters, and some bytes."""
_FILES_BYTES = 2_000
_LEAST_OF_A_PROMPT = 240
_LABEL_BYTES = 16
_CUT = " […] "


class Elsewhere(NamedTuple):
    """Another session in which a model has gone on with the work."""

    agent: str
    session_id: str
    answered_at: datetime
    when: str
    command: str


class RunningSession:
    def __init__(self, transcript: Path, session_id: str, machine: Machine, agent: str | None = None) -> None:
        """If its `agent` is given, the transcript need not exist yet."""
        self._machine = machine
        if agent and not transcript.is_file():
            conversation = Conversation(session_id, agent, (), path=str(transcript))
        else:
            conversation = skim_session(transcript, machine)
        self.agent = conversation.provider
        self._facts = facts_of(replace(conversation, id=session_id), calibration_of(conversation, machine))

    def keep_window(self, largest: int | None, now: float) -> None:
        """A hook is told the most that the model takes. Unless the status line knows better, that counts everywhere."""
        session, machine = self._facts.session, self._machine
        kept = kept_figures(machine, self.agent, session.id)
        if largest and not self._facts.host_window and not (kept and kept.window_tokens):
            window = agent_for(account_at(self.agent, Path(session.path), machine), machine).working_window(
                session.model, session.cwd, largest
            )
            with suppress(OSError):
                keep_figures(machine, self.agent, session.id, Figures(now, self._facts.tokens.used, window))

    def status(self, now: float, threshold: float) -> Status:
        return status_of(self._facts, self._machine, datetime.fromtimestamp(now, UTC), threshold)

    def row(self, status: Status) -> Row:
        with SessionIndex(self._machine) as index:
            return index.row_of(status)

    def elsewhere(self, status: Status) -> Elsewhere | None:
        with SessionIndex(self._machine) as index:
            (thread,) = index.threads_around([status])
        if not (missing := thread.work_that_is_missing_from(status)):
            return None
        other, agents = missing[-1], " and ".join(dict.fromkeys(title_of(each.session.runs_in) for each in missing))
        moment = other.facts.trace.answered_at or last_active(other.session)
        command = go_command(status.row(thread.place_of(status)).verdict, status.session.id)
        return Elsewhere(agents, other.session.id, moment, on_the_clock(moment, status.now), command)


def recap(conversation: Conversation, search_command: str) -> str:
    state = work_state(conversation)
    opening = (
        f"{OWN_TEXT}: what a summary may have lost]\n"
        "All that came before the compaction is still on disk. Before you guess at an earlier name, line, output or "
        f"decision, or repeat work to get it, look it up in the shell:\n{search_command} 'a name or some words'"
    )
    files = _files(state.changed_files)
    heading = "What the person typed, oldest first. It is history: most of it has been dealt with."
    room = MOST_BYTES - _size("\n\n".join([opening, files, heading, _skipped(len(state.prompts)), ""]))
    prompts = _prompts(conversation, state.prompts, room)
    return "\n\n".join(filter(None, [opening, files, *([heading, *prompts] if prompts else [])]))


def _files(paths: Sequence[str]) -> str:
    lines, room = ["Files changed, the latest first:"], _FILES_BYTES
    for count, path in enumerate(paths):
        line = f"- {clip(path, 300)}"
        if (room := room - _size(line) - 1) < 0:
            lines.append(f"- and {len(paths) - count:,} more")
            break
        lines.append(line)
    return "\n".join(lines) if paths else ""


def _prompts(conversation: Conversation, prompts: Sequence[Entry], room: int) -> list[str]:
    """The first prompt and as many of the latest as fit. The short ones stay whole, and the long share what is left."""
    texts: dict[int, str] = {}
    needed = 0
    for place in (0, *range(len(prompts) - 1, 0, -1)) if prompts else ():
        text = conversation.read(prompts[place]).strip()
        if (needed := needed + min(_size(text), _LEAST_OF_A_PROMPT) + _LABEL_BYTES) > room:
            break
        texts[place] = text
    for left, place in zip(range(len(texts), 0, -1), sorted(texts, key=lambda at: _size(texts[at])), strict=True):
        texts[place] = _ends(texts[place], room // left - _LABEL_BYTES)
        room -= _size(texts[place]) + _LABEL_BYTES
    lines = [f"[{place + 1}] {texts[place]}" for place in sorted(texts)]
    return [*lines[:1], _skipped(len(prompts) - len(texts)), *lines[1:]] if lines else []


def _skipped(count: int) -> str:
    return f"[{counted(count, 'prompt')} left out here]" if count else ""


def _ends(text: str, size: int) -> str:
    """Typed words stand before or after what was pasted, so the middle goes."""
    data, half = text.encode(), (size - _size(_CUT)) // 2
    if len(data) <= size:
        return text
    return data[:half].decode(errors="ignore") + _CUT + data[-half:].decode(errors="ignore")


def _size(text: str) -> int:
    return len(text.encode())
