"""Standard output, for people or for programs, and the lines that several commands share."""

from __future__ import annotations

import json
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from shutil import get_terminal_size
from typing import TYPE_CHECKING

from ctxladder_core.base.documents import plain
from ctxladder_core.base.shells import quoted
from ctxladder_core.base.text import bar, counted, one_line
from ctxladder_tui import phrases

if TYPE_CHECKING:
    from ctxladder_core.conversation.model import Finding
    from ctxladder_core.protocols.capsule import Capsule
    from ctxladder_core.protocols.gate import Decision
    from ctxladder_core.status.breakdown import Share
    from ctxladder_core.usecases.export import Exported
    from ctxladder_core.usecases.inspect import Inspection
    from ctxladder_core.usecases.prepare import ContextInfo


def emit(as_json: bool, data: object, lines: Iterable[str]) -> None:
    """Print `data` as JSON, which is pure ASCII, or else `lines`, which are only made if they are needed."""
    if as_json:
        print(json.dumps(plain(data), indent=2 if sys.stdout.isatty() else None))
    else:
        say(lines)


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print(one_line(line).rstrip())


def in_paragraphs(lines: Iterable[str]) -> Iterator[str]:
    """A terminal would break a line inside a word. A pipe gets each line whole."""
    for line in lines:
        width = get_terminal_size().columns if sys.stdout.isatty() else len(line) + 1
        yield from textwrap.wrap(line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def has_a_screen(arguments: Namespace) -> bool:
    return not arguments.json and all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def asked(question: str) -> str:
    print(f"{question} ", end="", flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        print()
    return answer.strip().lower()


def agrees(question: str) -> bool:
    return asked(f"{question} [y/N]") in ("y", "yes")


HEADING, _WIDTH = 10, 100


def section(heading: str, lines: Iterable[str | None]) -> Iterator[str]:
    width = max(2 * HEADING, min(_WIDTH, get_terminal_size().columns)) if sys.stdout.isatty() else _WIDTH
    for line in filter(None, lines):
        # A path or a hash stays in one piece, so that it can be copied.
        pieces = textwrap.wrap(line, width - HEADING, break_long_words=False, break_on_hyphens=False)
        for piece in pieces:
            yield f"{heading:<{HEADING}}{piece}"
            heading = ""


_COMMANDS = {
    "nothing": "",
    "watch": "",
    "go": "Run `ctxladder go` with the same arguments.",
    "choose-target": "Choose one with --to.",
    "choose-branch": "To take it, add `--leaf {leaf}`.",
    "reconcile": "Then run `ctxladder go --reconciled`.",
    "raise-budget": "Raise --budget.",
    "shrink-here": "Leave out --allow-source-turns to do without.",
    "agree": "To go on without them, add --allow-wider.",
    "name-model": "To let it, name a model there with --model.",
    "mend-plan": "Mend it, or leave out --plan.",
    "no-way": "",
}
_MOST_SHARES = 5


def report(inspection: Inspection, now: datetime) -> Iterator[str]:
    from ctxladder_core.usecases.inspect import advise  # It loads pydantic, which only a report needs.

    found, advice = inspection.report, advise(inspection)
    session, pressure, history = found.session, found.pressure, found.history
    yield f"{phrases.trouble(advice, found, now)}: {phrases.title(session)}"
    yield f"{bar(pressure.utilization_ratio, 20)} {phrases.fullness(pressure)}"
    branch = inspection.conversation.longer_branch
    command = _COMMANDS[advice.step].format(leaf=quoted(branch.leaf) if branch else "")
    yield f"{advice.outlook} {command}".rstrip()
    if advice.shows_result:
        yield f"An export to {inspection.target.title}: {found.context.gain}."
    yield ""
    yield from section("Stopped", phrases.diagnosis(found))
    yield from section("Session", [f"{phrases.origin(session)} · {session.id}"])
    yield f"{'':<{HEADING}}{session.path}"
    yield from section(
        "Pressure", [phrases.certainty(pressure), pressure.provenance, phrases.window_seen(pressure, now)]
    )
    breakdown = found.breakdown
    yield from section("Tokens", [_shares(breakdown.parts)])
    yield from section("Overhead", [_shares(breakdown.overhead) if len(breakdown.overhead) > 1 else ""])
    yield from section("By tool", [_shares(breakdown.by_command[:_MOST_SHARES])])
    yield from section("By file", [_shares(breakdown.by_file[:_MOST_SHARES])])
    limit, used = phrases.limit(found.quota, now), phrases.quota_seen(found.quota, now)
    if found.quota.exhausted:
        limit, used = f"{limit}; `ctxladder go` finds the way on", ""
    yield from section("Quota", [limit, used] if limit or used else ["the session shows no limit"])
    yield from decision_lines(found.gate, phrases.gate(found.gate.state, inspection.survey.row.standing))
    kinds = ", ".join(f"{kind} ~{tokens:,}" for kind, tokens in history.tokens_by_kind.items() if tokens)
    size = f"{counted(history.turns, 'turn')}, {counted(history.entries, 'entry')}: {kinds}"
    yield from section("History", [phrases.history(found, inspection.target.title), size])
    yield from section("Plan", [f"{stage.name}: {stage.result}" for stage in found.plan_stages])
    yield from context_lines(found.context)
    yield from resuming_lines(found.context)
    verdict = "allowed" if found.export.allowed else "REFUSED"
    yield from section("Export", [f"{verdict}. {found.export.reason}", found.export.remedy])
    yield from capsule_lines(found.capsule, found.gate)
    yield from finding_lines(found.findings)


def _shares(shares: Sequence[Share]) -> str:
    return ", ".join(f"{share.name} {phrases.estimate(share.tokens)}" for share in shares)


def context_lines(context: ContextInfo) -> Iterator[str]:
    head = f"to {context.target}, {context.policy}: {context.kind}, {phrases.sizes(context)}"
    steps = (
        f"{number} {phrases.rung_name(step):<20} {f'~{step.tokens_after:,}':>11}  {phrases.effect(step)}"
        for number, step in enumerate(context.steps, 1)
    )
    yield from section("Ladder", [head, *steps])
    yield from section("Result", [phrases.start(context)])
    yield from section("Left out", map(phrases.loss, context.losses))


def resuming_lines(context: ContextInfo) -> Iterator[str]:
    for heading, lines in phrases.resuming(context).items():
        yield from section(heading, lines)


def decision_lines(decision: Decision, in_words: str = "") -> Iterator[str]:
    checks = (f"{'yes' if condition.met else 'no':<4} {condition.name}" for condition in decision.conditions)
    return section("Gate", [f"{in_words or decision.state}. {decision.reason}", *checks, decision.remedy])


def capsule_lines(capsule: Capsule | None, decision: Decision) -> Iterator[str]:
    if capsule is None:
        return section("Capsule", [f"none while the gate is {decision.state}"])
    return section("Capsule", [capsule.capsule_hash, "`--json` prints it, with its non-authorizing intent."])


def finding_lines(findings: Sequence[Finding]) -> Iterator[str]:
    return section("Findings", (f"{phrases.place(finding)}: {finding.message}" for finding in findings))


def exported(result: Exported, stored: bool, is_streamed: bool) -> Iterator[str]:
    yield from context_lines(result.context)
    if result.left_behind_ref:
        yield from section("", [f"To read what is left out: ctxladder recall {result.left_behind_ref}"])
    yield from resuming_lines(result.context)
    if not stored:
        yield from section("Store", ["Nothing was stored: what was removed is only in the source."])
    yield from finding_lines(result.findings)
    saved = f". Save it here as {result.path}" if result.resume_command else ""
    yield f"{'Wrote':<{HEADING}}{f'to standard output{saved}' if is_streamed else result.path}"
    yield from resume(result)


def resume(result: Exported) -> list[str]:
    if not result.resume_command:
        return ["", "Give this file to any model, as an attachment or as its first prompt."]
    return ["", "Resume it with:", f"  {result.resume_command}"]
