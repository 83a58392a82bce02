"""Goes on with a piece of work: resumes it or exports it, and says how its agent is started.

`ways.py` says where. Nothing is written before `carry_out`, and the front end starts the agent.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from msgspec import Struct, structs

from ctxladder_core.agents.agent import Agent, Presence
from ctxladder_core.agents.kit.writer import Command, NewSession, Start
from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import CtxladderError, InputError, Refusal
from ctxladder_core.base.instants import on_the_clock
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.paths import comparable
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.model import CARRY_ON, Ending, Finding, Lineage, Objection
from ctxladder_core.conversation.work import is_a_request, work_state
from ctxladder_core.shrink.context import Outcome
from ctxladder_core.shrink.target import Target
from ctxladder_core.status.diagnosis import Cure
from ctxladder_core.status.facts import Status
from ctxladder_core.status.threads import Work
from ctxladder_core.usecases.accounts import agent_for, as_the_account, target_named, title_of, variables_of
from ctxladder_core.usecases.export import Exported, export_session, export_with_consent, line_to_run
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.prepare import ContextInfo, Prepared, Source, enforce, judge_source, prepare_export
from ctxladder_core.usecases.sessions import open_session, skim_session
from ctxladder_core.usecases.targets import is_first_move, listed_as, warn_of_project, warn_of_quota
from ctxladder_core.usecases.ways import SignedOut, Ways, needs_an_export, out_of_quota

UNWRITTEN = "NEW-SESSION"
"""In the commands of a dry run, in place of the id that an export would have."""
_ONLY_OF_AN_EXPORT = ("WINDOW_ASSUMED", "RULES_UNREADABLE")


class Action(StrEnum):
    RESUME = "resume"
    EXPORT = "export"
    WAIT = "wait"


class Going(Document, kw_only=True):
    """What `go` does, and why."""

    action: Action
    reason: str
    agent: str
    """That which is started; or that whose quota returns first."""
    account: str | None
    session_id: str | None
    """None for an export that a dry run has not written."""
    from_session_id: str | None
    """That of which it is an export, unless the session itself goes on."""
    cwd: str
    env: dict[str, str] = {}
    """The variables to set for the commands. An empty one is to be unset."""
    commands: tuple[Command, ...] = ()
    """To run in `cwd`, in order. The last starts the agent."""
    resets_at: datetime | None = None
    """When the agent's quota returns, if it is out."""
    model: str | None = None
    permissions: str | None = None
    """What the session may do, in words."""
    context: ContextInfo | None = None
    """What an export holds."""
    findings: tuple[Finding, ...] = ()

    @property
    def runs_in(self) -> str:
        return f"{self.agent}:{self.account}" if self.account else self.agent

    @property
    def command_line(self) -> str:
        return line_to_run(self.commands, self.cwd, self.env)

    def environment(self, machine: Machine) -> dict[str, str]:
        """All of the agent's."""
        unset = {name for name, value in self.env.items() if not value}
        return {
            name: value for name, value in {**machine.environ, "PWD": self.cwd, **self.env}.items() if name not in unset
        }


class Circumstances(Struct, frozen=True):
    """What the front end knows, and what the person has said beyond the options of an export."""

    own_folder: Path | None = None
    """That of our command."""
    is_signed_out: SignedOut | None = None
    barred: frozenset[str] = frozenset()
    """The accounts that the work is not to move to."""
    waits: bool = False
    is_watched: bool = False
    out: Path | None = None


class Move:
    """One step of the work, decided and not yet taken."""

    def __init__(
        self,
        work: Work,
        options: Options,
        index: SessionIndex,
        circumstances: Circumstances,
        prepared: Prepared | None = None,
        progress: Progress = no_progress,
    ) -> None:
        """Raises Refusal while a turn is running."""
        self.work, self.options, self._index, self._circumstances = work, options, index, circumstances
        self._is_chosen = options.to is not None
        self._machine, self._now = index.machine, work.head.now
        self._source = self._at_rest(prepared.source if prepared else self._read(work.source, progress))
        for other in work.thread.way_to(work.head):
            if other.session.path != self._source.status.session.path:
                self._refuse_if_running(other)

        ways = Ways(self._source, work.thread, options, index)
        if options.to:
            self.way = ways.chosen(self._account_named(options.to), circumstances.waits)
        else:
            waiting_in = work.head.session.runs_in if work.head is not work.source else None
            self.way = ways.best(waiting_in, circumstances.barred, circumstances.is_signed_out)
        self.options = replace(options, to=self.way.account)

        must_export = prepared or needs_an_export(self._source)
        self._seen = prepared
        self._resumed = self._ready_export() or (None if must_export else self._source_as_it_is())
        self.action = Action.WAIT if self.way.must_wait else Action.RESUME if self._resumed else Action.EXPORT
        self.exported: Exported | None = None

    @classmethod
    def of_export(cls, prepared: Prepared, index: SessionIndex, now: datetime, circumstances: Circumstances) -> Self:
        """One that the person has seen and confirmed. If it has been written already, that is resumed."""
        (thread,) = index.threads_around([status := structs.replace(prepared.source.status, now=now)])
        options = replace(prepared.options, to=prepared.target.account, reconciled=True)
        return cls(Work(thread, status), options, index, circumstances, prepared)

    @cached_property
    def prepared(self) -> Prepared | None:
        if self.action is not Action.EXPORT:
            return None
        return self._seen or prepare_export(self._source, self.options)

    @property
    def first_move(self) -> str | None:
        """Why the person has to be asked, if it would go to an agent that they have not used or chosen."""
        account, used = self.way.account, {each.session.runs_in for each in self.work.thread.members}
        if self.action is not Action.EXPORT or self._is_chosen or not is_first_move(account, used, self._index):
            return None
        return f"{title_of(account)} has no session on this machine, and its provider would be sent this conversation."

    @property
    def needs_no_consent(self) -> bool:
        """Not even one that the person has given before."""
        prepared = self.prepared
        return (not prepared or prepared.check.allowed) and not (self._target.unheld or self.first_move)

    def chosen(self) -> Self:
        """The person has agreed to its account."""
        self._is_chosen = True
        return self

    def refuse_if_impossible(self) -> None:
        """Whatever the person might agree to."""
        if self.prepared:
            enforce(self.prepared.check, self.prepared.review, reconciled=True, allow_wider=True)

    @property
    def obstacle_to_starting(self) -> Refusal | None:
        return obstacle_to_starting(self._target, self._machine)

    def refuse_if_unstartable(self) -> None:
        """Before anything is written for an agent that is to be started here."""
        if obstacle := self.obstacle_to_starting:
            raise obstacle

    def preview(self) -> Going:
        """Nothing is written."""
        if not self.prepared:
            return self._going(None)
        context = ContextInfo.of(self.prepared.context, self.prepared.source, self.options.policy, no_progress)
        path = self._circumstances.out or self._agent.destination(self._session(UNWRITTEN))
        going = self._going(Exported(str(path), UNWRITTEN, "", "", context, None, self.prepared.findings))
        return structs.replace(going, session_id=None)

    def carry_out(self, is_confirmed: bool = False, progress: Progress = no_progress) -> Going:
        """Write the export, if there is one. It `is_confirmed` if the person has agreed to what its check asks."""
        if self.prepared:
            write = export_with_consent if is_confirmed else export_session
            self.exported = write(self.prepared, self._circumstances.out, now=self._now, progress=progress)
        return self._going(self.exported)

    def _read(self, status: Status, progress: Progress) -> Source:
        leaf = self.options.leaf if status is self.work.source else None
        conversation = open_session(Path(status.session.path), self._machine, leaf).read(progress)
        return judge_source(conversation, replace(self.options, leaf=leaf), self._now, self._machine)

    def _presence(self, status: Status) -> Presence | None:
        return agent_for(status.session.runs_in, self._machine).presence(status.session.id)

    def _at_rest(self, source: Source) -> Source:
        """Whatever its file's end suggests, no turn is running in it after this."""
        self._refuse_if_running(status := source.status)
        facts = structs.replace(status.facts, is_unfinished=False)
        return structs.replace(source, status=Status.of(facts, status.window, status.now, self.options.threshold))

    def _refuse_if_running(self, status: Status) -> None:
        presence, title = self._presence(status), title_of(status.session.runs_in)
        if presence is Presence.BUSY or (presence in (Presence.OPEN, Presence.SHARED) and status.facts.is_unfinished):
            raise Refusal("SESSION_BUSY", f"{title} is in the middle of a turn of this work. Go on there, or end it.")
        if presence is None and status.situation.is_busy and not self.options.reconciled:
            remedy = "Wait for it to end; or, if the agent has stopped, pass --reconciled."
            raise Refusal("SESSION_BUSY", f"A turn may still be running in {title}. {remedy}")

    def _account_named(self, name: str) -> str:
        if not agent_for(account := target_named(name, self._machine), self._machine).program:
            raise InputError("BAD_OPTION", f"{account} is no agent to go on in; use `ctxladder export --to {account}`")
        return account

    def _ready_export(self) -> Status | None:
        """One that these options would write; or, without any, the person's own, if it has room.

        Its limits were written into it, so it is out of date if the agents' settings have changed.
        """
        recipe, account = self.options.recipe, listed_as(self.way.account)
        for export in () if self._circumstances.out else self.work.thread.fresh_exports(self.work.source):
            lineage = export.facts.trace.lineage or Lineage()
            will_do = lineage.recipe == recipe or not (recipe or self._seen or export.row().signs.is_full)
            is_there = export.session.runs_in == account and self._index.lists(export.session)
            if will_do and is_there and lineage.limits == self._source.target(self.options).limits_digest:
                return export
        return None

    def _source_as_it_is(self) -> Status | None:
        options, status = self.options, self._source.status
        is_reshaped = (
            options.budget
            or options.budget_share
            or options.plan
            or options.leaf
            or options.raw_history
            or options.note
        )
        cwd = options.cwd and os.path.normpath(self._machine.cwd / self._machine.expand(options.cwd))
        has_moved = cwd and comparable(cwd) != comparable(status.session.cwd)
        is_resettled = options.model not in (None, status.session.model) or has_moved
        if is_reshaped or is_resettled or self._circumstances.out or self.way.account != status.session.runs_in:
            return None
        return status if self._index.lists(status.session) else None

    @property
    def _agent(self) -> Agent[Any]:
        return agent_for(self.way.account, self._machine)

    @cached_property
    def _target(self) -> Target:
        """A session is resumed with the settings that an export of it to its own agent would have."""
        if self.prepared:
            return self.prepared.context.target
        is_export = self._resumed and self._resumed is not self._source.status
        source = self._read(self._resumed, no_progress) if self._resumed and is_export else self._source
        target = source.target(Options(to=self.way.account))
        if target.needs_model:
            said = next(each.message for each in target.findings if each.code == "PROVIDER_CHANGED")
            raise Refusal("PROVIDER_CHANGED", f"{said} Mend the configuration, or name a model with --model.")
        return target

    def _session(self, session_id: str) -> NewSession[Any]:
        return NewSession(session_id, self._target.cwd, self._now, Lineage(), self._target, self._target.setup, 0)

    def _going(self, exported: Exported | None) -> Going:
        source, (agent, _, account) = self._source.status.session, listed_as(self.way.account).partition(":")
        going = Going(
            action=self.action, reason=self._reason(), agent=agent, account=account or None,
            session_id=self.work.head.session.id, from_session_id=None, cwd=source.cwd,
            resets_at=self.way.limit.resets_at if self.way.limit else None,
        )  # fmt: skip
        if self.action is Action.WAIT:
            return going
        session = exported or (self._resumed or self._source.status).session
        session_id = session.session_id if isinstance(session, Exported) else session.id
        question = f"{self.first_move} That takes a yes, or `--to {self.way.account}`."
        unchosen = [Finding("NOT_CHOSEN", None, question)] if self.first_move else []
        return structs.replace(
            going,
            session_id=session_id,
            from_session_id=source.id if session_id != source.id else None,
            cwd=self._target.cwd,
            env=variables_of(self.way.account, self._machine) | self._path_variable(),
            commands=self._commands(self._session(session_id), Path(session.path)),
            model=self._target.model,
            permissions=self._target.permissions_in_words,
            context=exported.context if exported else None,
            findings=(*self._warnings(), *unchosen, *(exported.findings if exported else self._findings_of_a_resume())),
        )

    def _reason(self) -> str:
        way, title, session = self.way, title_of(self.way.account), self._source.status.session
        is_own = listed_as(way.account) == session.runs_in
        if way.must_wait:
            why = f"{out_of_quota(way.account, way.limit, self._now)}." if way.limit and not is_own else ""
            deed = f"{why} {'' if self._is_chosen else 'No other agent can take the work sooner.'}"
        elif self._resumed:
            what = "It" if self._resumed is self._source.status else "Its export is ready, and"
            deed = f"{what} resumes in {title}."
        elif is_own:
            is_smaller = self.prepared and self.prepared.context.kind is Outcome.SHRUNK
            deed = f"It goes on in {title}, in a {'smaller' if is_smaller else 'new'} session."
        else:
            deed = f"The work {'goes home' if way.account == self.work.thread.home else 'moves'} to {title}."
        return " ".join(f"{way.why} {deed} {way.hint}".split())

    def _commands(self, session: NewSession[Any], path: Path) -> tuple[Command, ...]:
        agent, circumstances = self._agent, self._circumstances
        is_in_place = self._resumed and not (agent.is_imported and path.is_file())
        *first, last = [agent.start_command(session)] if is_in_place else agent.commands(session, path)
        start = Start(CARRY_ON if self._may_carry_on() else "", circumstances.is_watched, circumstances.own_folder)
        return (*first, as_the_account(self.way.account, [*last, *agent.launch_words(session, start)], self._machine))

    def _path_variable(self) -> dict[str, str]:
        """The note tells the model to run our command. Our folder comes last, so that it hides none of the person's."""
        folder = self._circumstances.own_folder
        if not folder or self._machine.program("ctxladder"):
            return {}
        return {"PATH": f"{self._machine.environ.get('PATH', os.defpath)}{os.pathsep}{folder}"}

    def _may_carry_on(self) -> bool:
        """Not what the person has interrupted, what may be half done, or what would only be refused again."""
        conversation, status = self._source.conversation, self._source.status
        state, diagnosis = work_state(conversation), status.facts.diagnosis
        met_an_error = conversation.limit or diagnosis or conversation.failures
        if state.answered is not False or not state.prompts or state.unknown_calls or self.way.limit:
            return False
        if conversation.ending is Ending.STOPPED and not met_an_error:
            return False
        if diagnosis and diagnosis.cure is Cure.NO:
            return diagnosis.objection is not Objection.POLICY and self.way.account != status.session.runs_in
        return not (self._resumed and self._is_open(self._resumed))

    def _is_open(self, status: Status) -> bool:
        return self._presence(status) not in (None, Presence.CLOSED, Presence.SHARED)

    def notes(self) -> list[str]:
        """What to know before agreeing to an export: why the work cannot stay, and the warnings."""
        return [
            *([self.way.why] if self.way.why and self.way.account != self.work.source.session.runs_in else []),
            *(each.message for each in self._warnings()),
        ]

    def _warnings(self) -> Iterator[Finding]:
        """Of a limit that an export does not name itself, of clients that have the work open, and of lost prompts."""
        thread, resumed, source = self.work.thread, self._resumed, self._source
        if self.way.limit and (resumed or not warn_of_quota(source.status, source.target(self.options), self._index)):
            yield Finding("QUOTA_OUT", None, f"{out_of_quota(self.way.account, self.way.limit, self._now)}.")
        if resumed and self._is_open(resumed):
            message = f"This session is open in another {title_of(resumed.session.runs_in)}. Go on in only one of them."
            yield Finding("SESSION_OPEN", None, message)
        for each in thread.way_to(self.work.head):
            title, agent = title_of(each.session.runs_in), agent_for(each.session.runs_in, self._machine)
            if each.quota.resets_at and agent.continues_at_the_reset and self._is_open(each):
                when = on_the_clock(each.quota.resets_at, self._now)
                message = (
                    f"{title} is still open, and will continue the original at {when}. Press Esc there, or quit it."
                )
                yield Finding("WILL_CONTINUE", None, message)
        for rival in (each.session for each in thread.heads if thread.work_in(each) is not self.work.source):
            message = f"The work has also gone on in {title_of(rival.runs_in)}, in {rival.id}. This lacks those turns."
            yield Finding("DIVERGED", None, message)
        for each in thread.left_behind(self.work.head):
            message = f"The session {each.session.id} has a later prompt of yours, which is not carried."
            yield Finding("PROMPT_LEFT_BEHIND", None, message)

    def _findings_of_a_resume(self) -> Iterator[Finding]:
        yield from (each for each in self._target.findings if each.code not in _ONLY_OF_AN_EXPORT)
        yield from warn_of_project(self._target)
        if self._resumed is self._source.status and (branch := self._resumed.facts.longer_branch):
            yield branch.finding


def obstacle_to_starting(target: Target, machine: Machine) -> Refusal | None:
    program = agent_for(target.account, machine).program
    if not (program and machine.program(program)):
        return Refusal("NOT_INSTALLED", f"{target.title} cannot be started: `{program}` is not on the PATH.")
    return next((Refusal("PROJECT_MISSING", each.message) for each in warn_of_project(target)), None)


def last_request(work: Work, machine: Machine) -> str:
    """By which a person tells it from others. Empty if the end of the session has none."""
    with suppress(CtxladderError):
        entries = skim_session(Path(work.source.session.path), machine).entries
        return next((entry.subject for entry in reversed(entries) if is_a_request(entry)), "")
    return ""
