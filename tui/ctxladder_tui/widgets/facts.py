"""The Overview's account of a session: each verdict, with its reasons."""

from collections.abc import Iterator

from textual.content import Content

from ctxladder_core.facade.basics import counted
from ctxladder_core.facade.workbench import View
from ctxladder_tui import phrases
from ctxladder_tui.widgets.drawing import BAD, GOOD, MAIN, MUTED, WARN, Part, block, line, tick

Lines = Iterator[Part | None]


def facts(view: View) -> Content:
    sections = {
        "Why it is stuck": _diagnosis,
        "Export": _export,
        "Findings": _findings,
        "Pressure": _pressure,
        "Gate": _gate,
        "Session": _session,
    }
    bodies = {heading: block(lines(view)) for heading, lines in sections.items()}
    return Content("\n\n").join(block([(heading, f"bold {MAIN}"), body]) for heading, body in bodies.items() if body)


def _diagnosis(view: View) -> Lines:
    return (line((sentence, "" if index else BAD)) for index, sentence in enumerate(phrases.diagnosis(view.report)))


def _export(view: View) -> Lines:
    export, context = view.report.export, view.report.context
    yield line(tick(export.allowed), export.reason)
    yield (export.remedy, WARN) if export.remedy else None
    yield f"To {context.target}: {phrases.sizes(context)}."
    yield "That is the history alone, in the target's tokens: without overhead and reasoning.", MUTED
    if context.steps[0].units:
        yield "It includes the records behind each compaction that is stripped.", MUTED
    yield from ((f"Left out: {phrases.loss(loss)}.", MUTED) for loss in context.losses)


def _findings(view: View) -> Lines:
    return (line((phrases.place(finding), WARN), f" {finding.message}") for finding in view.report.findings)


def _pressure(view: View) -> Lines:
    pressure = view.report.pressure
    yield f"{phrases.percent(pressure)} of the window, {pressure.precision}."
    yield phrases.likely_range(pressure) or None
    yield pressure.provenance, MUTED
    yield (seen, MUTED) if (seen := phrases.window_seen(pressure, view.now)) else None


def _gate(view: View) -> Lines:
    gate = view.report.gate
    yield line((gate.state, "bold"), (f" at a threshold of {gate.prepare_at_ratio:.0%}", MUTED))
    # With room left, an unmet condition is no fault.
    unmet = ("no  ", BAD if gate.compact_required else MUTED)
    yield from (line(("yes ", GOOD) if rule.met else unmet, rule.name) for rule in gate.conditions)
    yield (gate.remedy, WARN) if gate.remedy else (gate.reason, MUTED)


def _session(view: View) -> Lines:
    session, quota = view.report.session, view.report.quota
    known = {
        "id": session.id,
        "project": session.cwd,
        "idle for": phrases.age(session.last_active, view.now).replace("now", "under a minute"),
        "quota": f"out until {phrases.until(quota, view.now)}"
        if quota.exhausted
        else phrases.quota_seen(quota, view.now),
        "source": session.exported_from and f"{session.exported_from}, {counted(session.epoch, 'export')} ago",
    }
    return (line((f"{name:<9}", MUTED), fact) for name, fact in known.items() if fact)
