"""The strip on top: what is wrong, how full the session is, and what to press. The protocols' words come last."""

from textual.content import Content

from ctxladder_core.facade.basics import counted
from ctxladder_core.facade.reports import NextStep, Report, Urgency
from ctxladder_core.facade.workbench import View
from ctxladder_tui import phrases
from ctxladder_tui.widgets.charts import token_map
from ctxladder_tui.widgets.drawing import MUTED, WARN, badge, block, cell, line, spread

_COLOURS = {Urgency.NONE: "success", Urgency.WAIT: "primary", Urgency.MOVE: "warning", Urgency.MEND: "error"}
_KEYS = {
    NextStep.NOTHING: ("", "e", " exports."),
    NextStep.WATCH: ("", "", ""),
    NextStep.EXPORT: ("Press ", "e", "."),
    NextStep.CHOOSE_TARGET: ("Press ", "t", " for another."),
    NextStep.CHOOSE_BRANCH: ("Press ", "B", " to take it."),
    NextStep.RECONCILE: ("Then press ", "e", "."),
    NextStep.RAISE_BUDGET: ("Press ", "+", " for more."),
    NextStep.SHRINK_HERE: ("Press ", "a", " to do without."),
    NextStep.AGREE: ("Press ", "e", " to see."),
    NextStep.NAME_MODEL: ("Press ", "e", " to see."),
    NextStep.MEND_PLAN: ("Press ", "U", " to drop it, or mend it."),
    NextStep.NO_WAY: ("", "", ""),
}
_SHORTEST_TITLE = 20


def verdict_strip(view: View, activity: str, width: int) -> Content:
    """While there is an `activity`, the advice is for choices that no longer hold, and gives way to it."""
    report, advice = view.report, view.advice
    colour = _COLOURS[advice.urgency]
    trouble = badge(phrases.trouble(advice, report, view.now), colour)
    source = line((f" · {phrases.origin(report.session)}", MUTED))
    room = max(width - trouble.cell_length - source.cell_length - 1, _SHORTEST_TITLE)
    title = line((phrases.title(report.session), "bold")).truncate(room, ellipsis=True)
    share, _, figures = phrases.fullness(report.pressure).partition(":")
    fullness = line("  ", (f"{share}:", "bold"), (figures, MUTED))
    before, key, after = _KEYS[advice.step]
    outlook = line((advice.outlook, f"$text-{colour}"), " ", before, (key, "bold $text-accent"), after)
    return block(
        [
            spread(line(title, source), trouble, width),
            cell(line(*token_map(report, max(6, width - fullness.cell_length), 1), fullness), width),
            cell(activity or outlook, width),
            _footnote(report, width),
        ]
    )


def _footnote(report: Report, width: int) -> Content:
    if not report.findings:
        return cell((_protocols(report, width), MUTED), width)
    findings = line(("F", "bold $text-accent"), (f" shows {counted(len(report.findings), 'finding')}", WARN))
    protocols = _protocols(report, width - findings.cell_length - 2)
    return spread((protocols, MUTED), findings.stylize("@click=screen.findings"), width)


def _protocols(report: Report, width: int) -> str:
    kind, state = report.context.kind, report.gate.state
    gate = f"gate {state} ({phrases.GATE_STATES[state]})"
    wordings = [
        f"outcome {kind} ({phrases.OUTCOMES[kind]}) · {gate}",
        f"outcome {kind} ({phrases.SHORT_OUTCOMES[kind]}) · {gate}",
        f"{kind} ({phrases.SHORT_OUTCOMES[kind]}) · {gate}",
        f"{kind} · {gate}",
    ]
    return next((wording for wording in wordings if len(wording) <= width), f"{kind} · gate {state}")
