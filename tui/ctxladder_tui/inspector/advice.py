"""The Overview's advice: why the session stopped, what fills it, what an export would do, and how all that is known."""

from collections.abc import Iterator

from textual.content import Content

from ctxladder_core.base.text import clip, counted
from ctxladder_core.usecases.workbench_view import View
from ctxladder_tui import phrases
from ctxladder_tui.inspector.parts import label_of
from ctxladder_tui.widgets.drawing import BAD, GOOD, MAIN, MUTED, WARN, Part, block, line

Lines = Iterator[Part | None]


def advice(view: View) -> Content:
    sections = {
        "Why it stopped": _diagnosis,
        "What fills it": _culprit,
        f"An export to {view.inspection.target.title}": _export,
        "Findings": _findings,
        "How full it is": _pressure,
        "The gate": _gate,
        "The session": _session,
    }
    bodies = {heading: block(lines(view)) for heading, lines in sections.items()}
    return Content("\n\n").join(block([(heading, f"bold {MAIN}"), body]) for heading, body in bodies.items() if body)


def _diagnosis(view: View) -> Lines:
    return (line((sentence, "" if index else BAD)) for index, sentence in enumerate(phrases.diagnosis(view.report)))


def _culprit(view: View) -> Lines:
    breakdown = view.report.breakdown
    part, used = breakdown.parts[0], max(1, view.report.pressure.used_tokens)
    tools = (
        f" The costliest tool is {clip(each.name, 40)}, with {phrases.estimate(each.tokens)}."
        for each in breakdown.by_command
    )
    tool = next(tools, "") if part.name in ("results", "calls") else ""
    yield f"The largest part is {label_of(part.name)}: ~{part.tokens / used:.0%}.{tool}"


def _export(view: View) -> Lines:
    report, export = view.report, view.report.export
    if not export.allowed:
        yield export.reason, BAD
        yield (export.remedy, WARN) if export.remedy else None
    yield phrases.history(report, view.inspection.target.title)
    if export.can_be_confirmed:
        yield phrases.prompts_kept(report)
    yield (phrases.left_behind(report.context), MUTED) if report.context.losses else None


def _findings(view: View) -> Lines:
    return (line(words, (f" ({phrases.place(each)})", WARN)) for each, words in phrases.by_code(view.report.findings))


def _pressure(view: View) -> Lines:
    pressure = view.report.pressure
    yield phrases.certainty(pressure)
    yield pressure.provenance, MUTED
    yield (seen, MUTED) if (seen := phrases.window_seen(pressure, view.now)) else None


def _gate(view: View) -> Lines:
    gate = view.report.gate
    yield f"It looks only at the window. From {gate.prepare_at_ratio:.0%} on, it calls for a hand-over if:"
    # With room left, an unmet condition is no fault.
    unmet = ("no  ", BAD if gate.compact_required else MUTED)
    yield from (line(("yes ", GOOD) if rule.met else unmet, rule.name) for rule in gate.conditions)
    yield (gate.remedy, WARN) if gate.remedy else None


def _session(view: View) -> Lines:
    session, quota = view.report.session, view.report.quota
    known = {
        "id": session.id,
        "project": session.cwd,
        "idle for": phrases.age(session.last_active, view.now).replace("now", "under a minute"),
        "quota": phrases.limit(quota, view.now) or phrases.quota_seen(quota, view.now),
        "source": session.exported_from and f"{session.exported_from}, {counted(session.epoch, 'export')} ago",
    }
    return (line((f"{name:<9}", MUTED), fact) for name, fact in known.items() if fact)
