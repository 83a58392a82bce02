"""The strip above every tab: the trouble, how full the window is now and after an export, what to do, and the gate."""

from itertools import accumulate

from textual.content import Content

from ctxladder_core.base.text import counted, rounded
from ctxladder_core.usecases.inspect import NextStep, Survey, Urgency
from ctxladder_core.usecases.workbench_view import View
from ctxladder_tui import phrases
from ctxladder_tui.inspector.parts import label_of, swatch
from ctxladder_tui.widgets.drawing import FAINT, GOOD, MUTED, WARN, Part, badge, bar, block, cell, joined, line, spread

_COLOURS = {Urgency.NONE: "success", Urgency.WAIT: "primary", Urgency.MOVE: "warning", Urgency.MEND: "error"}
_KEYS = {
    NextStep.NOTHING: ("", "R", " resumes."),
    NextStep.WATCH: ("", "", ""),
    NextStep.GO: ("Press ", "R", "."),
    NextStep.CHOOSE_TARGET: ("Press ", "t", " for another."),
    NextStep.CHOOSE_BRANCH: ("Press ", "B", " to take it."),
    NextStep.RECONCILE: ("Then press ", "e", "."),
    NextStep.RAISE_BUDGET: ("Press ", "+", " for more."),
    NextStep.SHRINK_HERE: ("Press ", "a", " to shrink it here."),
    NextStep.AGREE: ("Press ", "e", " to see."),
    NextStep.NAME_MODEL: ("Press ", "e", " to see."),
    NextStep.MEND_PLAN: ("Press ", "U", " to drop it, or mend it."),
    NextStep.NO_WAY: ("", "", ""),
}
_SHORTEST_TITLE = 20
_LABEL, _BESIDE_A_BAR = 6, 66


def verdict_strip(view: View, activity: str, width: int) -> Content:
    """While there is an `activity`, the advice is for choices that no longer hold, and gives way to it."""
    advice, colour = view.advice, _COLOURS[view.advice.urgency]
    before, key, after = _KEYS[advice.step]
    outlook = line((advice.outlook, f"$text-{colour}"), " ", before, (key, "bold $text-accent"), after)
    return block([*gauges(view, width), cell(activity or outlook, width), _footnote(view, width)])


def gauges(view: View, width: int) -> list[Content]:
    """The session's name and its trouble, and a bar each for now and after."""
    report, survey = view.report, view.inspection.survey
    trouble = badge(phrases.trouble(view.advice, report, view.now), _COLOURS[view.advice.urgency])
    return [_title(survey, trouble, width), _now(survey, report.gate.prepare_at_ratio, width), _after(view, width)]


def first_look(survey: Survey, threshold: float, activity: str, width: int) -> Content:
    """The top of the strip and the window's parts, while the ladder is still running."""
    used = max(1, survey.source.status.pressure.used_tokens)
    parts = (
        line(
            swatch(part.name),
            f" {label_of(part.name):<18}{phrases.estimate(part.tokens):>6}",
            (f"{part.tokens / used:>5.0%}", MUTED),
        )
        for part in survey.breakdown.parts
    )
    return block([_title(survey, Content(), width), _now(survey, threshold, width), cell(activity, width), "", *parts])


def _title(survey: Survey, trouble: Content, width: int) -> Content:
    source = line((f" · {phrases.origin(survey.row.session)}", MUTED))
    room = max(width - trouble.cell_length - source.cell_length - 1, _SHORTEST_TITLE)
    title = line((phrases.work_title(survey.row.session), "bold")).truncate(room, ellipsis=True)
    return spread(line(title, source), trouble, width)


def _gauge(label: str, drawn: Part, share: str, words: str, width: int) -> Content:
    return cell(line((f"{label:<{_LABEL}}", MUTED), drawn, (f"{share:>6}  ", "bold"), (words, MUTED)), width)


def _cells(width: int) -> int:
    return max(6, min(width - _BESIDE_A_BAR, width // 2))


def _now(survey: Survey, threshold: float, width: int) -> Content:
    """The window, part after part. `┃` stands at the gate's threshold."""
    parts, pressure, count = survey.breakdown.parts, survey.source.status.pressure, _cells(width)
    whole = max(pressure.window_tokens, pressure.used_tokens)
    cells: list[tuple[str, str]] = []
    for part, tokens in zip(parts, accumulate(part.tokens for part in parts), strict=True):
        cells += [swatch(part.name)] * (round(tokens / whole * count) - len(cells))
    cells += [("▁", FAINT)] * (count - len(cells))
    cells[min(count - 1, round(threshold * pressure.window_tokens / whole * count))] = "┃", "bold"
    return _gauge("now", joined(cells), phrases.percent(pressure), phrases.provenance(pressure), width)


def _after(view: View, width: int) -> Content:
    context, target = view.report.context, view.inspection.target.title
    if not view.advice.shows_result:
        why = "an export would be no smaller" if view.report.export.can_be_confirmed else "no export can be made yet"
        return cell((f"{'after':<{_LABEL}}({why})", MUTED), width)
    if not context.is_for_an_agent:
        return cell((f"{'after':<{_LABEL}}{context.gain}, as {target}", MUTED), width)
    place = f"{'if exported to' if view.advice.is_an_aside else 'in'} {target}"
    facts = [place, context.room, f"{rounded(context.window_tokens)} window"]
    while len(words := " · ".join(filter(None, facts))) > width - _cells(width) - _LABEL - 8 and len(facts) > 1:
        facts.pop()
    return _gauge("after", bar(context.start_ratio, _cells(width), GOOD), f"~{context.start_ratio:.0%}", words, width)


def _footnote(view: View, width: int) -> Content:
    report, findings = view.report, Content()
    if report.findings:
        findings = line(("F", "bold $text-accent"), (f" {counted(len(report.findings), 'finding')}", WARN))
    kind, gate = report.context.kind, f"gate: {phrases.gate(report.gate.state, view.inspection.survey.row.standing)}"
    wordings = (f"{gate} · history: {phrases.OUTCOMES[kind]} ({kind})", f"{gate} · {kind}")
    words = next((each for each in wordings if len(each) < width - findings.cell_length), gate)
    return spread((words, MUTED), findings.stylize("@click=screen.findings"), width)
