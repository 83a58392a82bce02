"""What `go --stay` makes of the agent that it has started, and when `--auto` may end it.

An agent is ended only if its session has stopped on a new limit and has been quiet since, its marker shows no turn, it
has not turned to another session, and the work has somewhere to go without any question.
"""

from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.agents import TARGETS
from ctxladder_core.agents.agent import Presence
from ctxladder_core.base.errors import CtxladderError, InputError
from ctxladder_core.base.machine import Machine
from ctxladder_core.status.threads import Work, last_active
from ctxladder_core.usecases.accounts import accounts_of, agent_for, config_file, config_of
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.go import Action, Circumstances, Going, Move
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.project import locate_session, work_named

_QUIET = timedelta(seconds=5)
_LOOK_AGAIN = timedelta(seconds=30)
"""Another account's quota may have returned, or the person may have stopped typing."""
_MOST_TURNS, _REAL_WORK = 2, timedelta(minutes=10)
"""No account gets the work more often than this by itself, until some agent has worked on it for so long."""
_CLOCK_SLACK = timedelta(seconds=2)


class Stay:
    def __init__(self, options: Options, circumstances: Circumstances, machine: Machine, is_automatic: bool) -> None:
        """Raises InputError if it is to move by itself, and the configuration does not say where."""
        self._machine, self._order = machine, config_of(machine).order if is_automatic else ()
        if is_automatic and not self._order:
            example = 'order = ["claude", "codex"]'
            message = (
                f"--auto moves only among the agents that {config_file(machine)} lists; add a line such as {example}"
            )
            raise InputError("BAD_OPTION", message)
        # The other flags were meant for the first step, and its target.
        self.options = Options(policy=options.policy, threshold=options.threshold, store=options.store)
        self.circumstances = replace(circumstances, out=None)
        self._turns: Counter[str] = Counter()

    def follow(self, going: Going, now: datetime) -> None:
        """Its agent has just been started."""
        self._going, self._started_at = going, now
        self._location: Path | None = None
        self._version: tuple[int, ...] = ()
        self._due = now + _QUIET
        self._turns[going.runs_in] += 1

    def should_end(self, now: datetime, is_typed_in: bool = False) -> bool:
        """Asked every moment while the agent runs. It reads the session only once that has fallen quiet."""
        if not self._order:
            return False
        with suppress(CtxladderError, OSError):
            if self._has_changed():
                self._due = now + _QUIET
            elif is_typed_in:
                self._due = now + _LOOK_AGAIN
            elif now >= self._due:
                self._due = now + _LOOK_AGAIN
                # Deciding takes a while, in which the person may have begun a turn.
                return bool(self.automatic_move(now)) and not self._has_changed()
        return False

    def stopped_work(self, index: SessionIndex, now: datetime) -> Work | None:
        """If the session is on a limit, and the work has not gone on elsewhere."""
        with suppress(CtxladderError):
            (work, *others) = work_named(str(self._going.session_id), index, now, self.options.threshold)
            if not others and work.head.session.id == self._going.session_id and work.head.quota.exhausted:
                return work
        return None

    def automatic_move(self, now: datetime) -> Move | None:
        with SessionIndex(self._machine) as index:
            work = self.stopped_work(index, now) if self._order else None
            if not (work and self._is_idle_on_a_new_limit(work, index)):
                return None
            if (work.head.facts.trace.answered_at or self._started_at) - self._started_at >= _REAL_WORK:
                self._turns.clear()
            allowed = [each for each in self._order if self._turns[each] < _MOST_TURNS]
            barred = {each for each in accounts_of(TARGETS, index.machine) if each not in allowed}
            with suppress(CtxladderError):
                while True:
                    move = Move(work, self.options, index, replace(self.circumstances, barred=frozenset(barred)))
                    if move.action is Action.WAIT or move.way.account in barred:
                        break
                    if move.needs_no_consent and not move.obstacle_to_starting:
                        return move
                    barred.add(move.way.account)
        return None

    def _has_changed(self) -> bool:
        location, self._location = self._location, None  # If it has moved, it is looked for again.
        location = location or locate_session(str(self._going.session_id), machine=self._machine)
        before, self._version = self._version, agent_for(self._going.runs_in, self._machine).version(location)
        self._location = location
        return self._version != before

    def _is_idle_on_a_new_limit(self, work: Work, index: SessionIndex) -> bool:
        facts, session = work.head.facts, work.head.session
        hit_at = (facts.limit and facts.limit.hit_at) or last_active(session)
        if facts.is_unfinished or hit_at < self._started_at - _CLOCK_SLACK:
            return False
        if agent_for(session.runs_in, index.machine).presence(session.id) is Presence.IDLE:
            return True
        # Without a marker that follows the agent from session to session, any later one may be where it is now.
        later = (each for each in index.listings([session.runs_in]) if each.modified_ns > hit_at.timestamp() * 1e9)
        others = (other for _, other in index.readable(each for each in later if each.id != session.id))
        return all(other.session.subagent or (other.limit and not other.is_unfinished) for other in others)
