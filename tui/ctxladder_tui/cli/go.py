"""`ctxladder go`: asks what the core cannot decide, says what happens, and starts the agent."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from ctxladder_core.base.errors import InputError, Refusal
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import clip
from ctxladder_core.status.threads import Work
from ctxladder_core.usecases.finding import SessionIndex, remember_choice
from ctxladder_core.usecases.go import Action, Circumstances, Going, Move, last_request
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.prepare import enforce
from ctxladder_core.usecases.project import only_work, why_unclear, work_named
from ctxladder_core.usecases.stay import Stay
from ctxladder_tui import launching, phrases
from ctxladder_tui.cli.arguments import STANDARD_STREAM
from ctxladder_tui.cli.exports import add_export_arguments, make_output_folder, output_of
from ctxladder_tui.cli.flags import all_options
from ctxladder_tui.cli.printed import agrees, asked, emit, has_a_screen, in_paragraphs, say

_MOST_CHOICES = 9


def add_go_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--dry-run", action="store_true", help="say what would happen; ask, write and start nothing")
    add("--wait", action="store_true", help="with nowhere to go, wait for the first quota to return")
    add("--stay", action="store_true", help="when the agent exits on a limit, offer the next step")
    add("--auto", action="store_true", help="with --stay: end an agent that is idle on a limit, and move on unasked")
    add_export_arguments(parser)


def run_go(arguments: Namespace) -> int:
    if arguments.auto and not arguments.stay:
        raise InputError("USAGE", "--auto goes with --stay; see `ctxladder go --help`")
    if arguments.out == STANDARD_STREAM:
        raise InputError("USAGE", "no agent resumes from standard output; use `ctxladder export --out -`")
    options, machine, starts = all_options(arguments), arguments.machine, has_a_screen(arguments)
    circumstances = replace(
        launching.circumstances(), waits=arguments.wait, is_watched=arguments.stay, out=output_of(arguments)
    )
    stay = Stay(options, circumstances, machine, arguments.auto) if arguments.stay else None
    going = _Step(arguments, options, circumstances).take(arguments.session)
    if not (starts and going.commands) or arguments.dry_run:
        return 0
    if not stay:
        launching.become(going, machine)
    return _stay(going, stay, arguments)


class _Step:
    """From the name of a session to the commands that go on with its work."""

    def __init__(self, arguments: Namespace, options: Options, circumstances: Circumstances) -> None:
        self._arguments, self._options, self._circumstances = arguments, options, circumstances
        self._asks = has_a_screen(arguments) and not arguments.dry_run

    def take(self, name: str) -> Going:
        work = self._chosen(name)
        move = self._decided(work)
        while move.action is Action.WAIT and self._circumstances.waits and not self._arguments.dry_run:
            if not (going := move.preview()).resets_at:
                break
            if not self._arguments.json:
                say(in_paragraphs(phrases.going(going, move.work.head.session)))
            _count_down(going.resets_at, shows=self._asks)
            move = self._decided(self._chosen(work.head.session.path))
        if self._arguments.dry_run or move.action is Action.WAIT:
            move.refuse_if_impossible()
            return self.told(move, move.preview())
        return self.carried_out(move)

    def carried_out(self, move: Move) -> Going:
        move.refuse_if_impossible()
        if self._asks:
            move.refuse_if_unstartable()
        check = move.prepared and move.prepared.check
        if check and check.lifted_by_reconciling and not self._agrees(check.reason, _CHECKED):
            enforce(check, None, reconciled=False, allow_wider=True)
        if check and check.wider and not self._agrees(check.wider, _WIDER):
            enforce(check, None, reconciled=True, allow_wider=False)
        if self._circumstances.out and move.prepared:
            make_output_folder(self._arguments, self._circumstances.out)
        going = move.carry_out(is_confirmed=True)
        if self._asks or going.action is Action.EXPORT:
            remember_choice(move.work, self._arguments.machine)
        return self.told(move, going)

    def told(self, move: Move, going: Going) -> Going:
        told = in_paragraphs(phrases.going(going, move.work.head.session))
        emit(self._arguments.json, going, [*told, *self._ending(going)])
        return going

    def _ending(self, going: Going) -> Iterator[str]:
        if going.action is Action.WAIT:
            yield from ["`ctxladder go --wait` counts down, and then goes on."] if going.resets_at else []
        elif self._arguments.dry_run:
            yield "This is a dry run: nothing was written or started."
        elif not self._asks:
            yield from ("", "There is no terminal to start it in. Run:", f"  {going.command_line}")

    def _chosen(self, name: str) -> Work:
        with SessionIndex(self._arguments.machine) as index:
            works = work_named(name, index, now := datetime.now(UTC), self._options.threshold)
        if self._asks and len(works) > 1:
            return _picked(works[:_MOST_CHOICES], now, self._arguments.machine)
        return only_work(works, "go")

    def _decided(self, work: Work) -> Move:
        """An agent that the person turns down is left out. So is one that they cannot be asked about, if they wait."""
        while True:
            with SessionIndex(self._arguments.machine) as index:
                move = Move(work, self._options, index, circumstances := self._circumstances)
            if not move.first_move or (self._arguments.dry_run and not circumstances.waits):
                return move
            if self._agrees(f"{move.way.why} {move.first_move}", "Move the work there?"):
                return move.chosen()
            if not (self._asks or circumstances.waits):
                remedy = f"To choose it, pass `--to {move.way.account}`; or --wait for the quota."
                raise Refusal("NEEDS_CHOICE", f"{move.way.why} {move.first_move} {remedy}")
            self._circumstances = replace(circumstances, barred=circumstances.barred | {move.way.account})

    def _agrees(self, fact: str, question: str) -> bool:
        if self._asks:
            say([fact])
        return self._asks and agrees(question)


_CHECKED = "No open call is run again. Have you checked what was done?"
_WIDER = "Go on without? A yes is remembered for this project, agent and limit."


def _picked(works: Sequence[Work], now: datetime, machine: Machine) -> Work:
    say([why_unclear(works)])
    for number, work in (numbered := {str(number): work for number, work in enumerate(works, 1)}).items():
        request = clip(last_request(work, machine), 70)
        say([f"  {number}  {phrases.work(work, now)}", *([f"     last asked: {request}"] if request else [])])
    while (answer := asked(f"Which one? [1-{len(works)}, or Enter for none]")) not in numbered:
        if answer in ("", "q", "n"):
            raise Refusal("NEEDS_CHOICE", "No session was chosen.")
    return numbered[answer]


def _count_down(moment: datetime, shows: bool) -> None:
    """By the clock, which goes on while a laptop sleeps."""
    try:
        while (left := moment.timestamp() - time.time()) >= 0:
            if shows:
                print(f"\r{timedelta(seconds=int(left))} to go. Ctrl-C stops waiting.\x1b[K", end="", flush=True)
            time.sleep(min(1, left + 0.01))
    finally:
        print("\r\x1b[K" if shows else "", end="", flush=True)


def _stay(going: Going, stay: Stay, arguments: Namespace) -> int:
    step = _Step(arguments, stay.options, stay.circumstances)

    def should_end() -> bool:
        return arguments.auto and stay.should_end(datetime.now(UTC), launching.was_typed_in())

    while going.commands:
        stay.follow(going, datetime.now(UTC))
        status = launching.watch(going, arguments.machine, should_end)
        if move := stay.automatic_move(now := datetime.now(UTC)):
            going = step.carried_out(move)
            continue
        with SessionIndex(arguments.machine) as index:
            if not (work := stay.stopped_work(index, now)):
                return status
            offer = Move(work, stay.options, index, stay.circumstances).preview()
        say([offer.reason])
        keys = f"Enter {'goes on' if offer.commands else 'waits'}. Any other key leaves."
        if not (offer.commands or offer.resets_at) or launching.one_key(keys) not in ("\r", "\n"):
            return status
        going = _Step(arguments, stay.options, replace(stay.circumstances, waits=True)).take(work.head.session.path)
    return 0
