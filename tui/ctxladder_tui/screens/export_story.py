"""What the export dialog says. Each function is given the width last, and yields lines."""

from collections.abc import Iterable, Iterator

from ctxladder_core.facade.basics import CtxladderError, counted, rounded
from ctxladder_core.facade.exporting import Exported
from ctxladder_core.facade.reports import Finding, Inspection
from ctxladder_core.facade.workbench import Fate, Kind, plan_result
from ctxladder_tui import phrases
from ctxladder_tui.widgets.drawing import BAD, GOOD, MAIN, MUTED, WARN, Part, bar, cell, line
from ctxladder_tui.widgets.paragraphs import beside

_WIDER = "PERMISSIONS_WIDER"
FROM_THE_DEMO = "This is a demo: it went to a scratch folder, where no agent will find it."


def before(inspection: Inspection, width: int) -> Iterator[Part]:
    """First what may change the person's mind, then what they get, then the detail."""
    report, allowance = inspection.report, inspection.report.export
    if report.diagnosis:
        yield (report.diagnosis.headline, f"bold {BAD}")
        yield report.diagnosis.remedy
        yield ""
    if not allowance.can_be_confirmed:
        yield ("This cannot be exported yet.", f"bold {BAD}")
        yield from filter(None, (allowance.reason, allowance.remedy))
        return
    if allowance.wider:
        yield from beside(("! ", f"bold {WARN}"), (allowance.wider, f"bold {WARN}"), width)
        yield from beside("  ", "Export all the same? A yes is remembered for this project, agent and limit.", width)
        yield ""
    if allowance.lifted_by_reconciling:
        yield from beside(("! ", f"bold {WARN}"), (allowance.reason, f"bold {WARN}"), width)
        vouched = "Export only if the agent has stopped and you have checked what it did. No open call is run again."
        yield from beside("  ", vouched, width)
        yield ""
    of_the_source = {*inspection.conversation.findings, *inspection.context.findings}
    told = report.diagnosis.finding() if report.diagnosis else None
    untold = (each for each in report.findings if each != told and not (allowance.wider and each.code == _WIDER))
    if warnings := [finding for finding in untold if finding not in of_the_source]:
        yield from _warnings(warnings, width)
        yield ""
    yield from _outcome(inspection)
    yield ""
    for heading, texts in phrases.resuming(report.context).items():
        for place, text in enumerate(texts):
            yield from beside((f"{'' if place else heading:<8}", MUTED), phrases.label(text, report.session), width)
    steps = [step for step in report.context.steps if step.saved_tokens > 0]
    removed = (line(cell(phrases.rung_name(step), 22), (phrases.effect(step), MUTED)) for step in steps)
    kept = "`ctxladder recall` brings it back" if inspection.options.store else "nothing is stored"
    yield from _section(f"Taken out to fit; {kept}", removed, width)
    yield from _section("Not carried over", ((phrases.loss(loss), MUTED) for loss in report.context.losses), width)
    found = (each for each in report.findings if each in of_the_source and each != told)
    notes = (line((f"{phrases.place(each)}  ", WARN), (each.message, MUTED)) for each in found)
    yield from _section("Found in the source", notes, width)


def _outcome(inspection: Inspection) -> Iterator[Part]:
    report, context = inspection.report, inspection.report.context
    smaller = f", down from {rounded(context.tokens_before)}" if context.tokens_after < context.tokens_before else ""
    yield (f"The export holds about {rounded(context.tokens_after)} tokens of history{smaller}.", "bold")
    prompts = f"{context.prompts_kept:,} of your {counted(report.history.turns, 'prompt')}"
    masked = ", apart from secrets" if context.secrets_masked else ""
    yield f"It keeps {prompts} word for word{masked}. The original is not changed."
    if dropped := _dropped(inspection):
        yield dropped
    if marked := plan_result(inspection, 0):
        yield f"Your marks: {marked[0].lower()}{marked[1:]}"
    if report.hand_over:
        yield "A note at its end tells the next model where the work stands."


def _dropped(inspection: Inspection) -> str:
    """A rung may drop the work of a turn, and spare its prompt."""
    changes = (change for step in inspection.context.steps for change in step.changes)
    gone = [
        entry.kind for change in changes if change.fate is Fate.DROPPED and not change.after for entry in change.before
    ]
    if turns := gone.count(Kind.PROMPT):
        return f"It drops {counted(turns, 'whole turn')}."
    return "No whole turn goes: where older work is dropped, its prompt stays." if gone else ""


def _warnings(findings: Iterable[Finding], width: int) -> Iterator[Part]:
    for finding in findings:
        yield from beside(("! ", f"bold {WARN}"), (finding.message, WARN), width)


def _section(heading: str, items: Iterable[Part], width: int) -> Iterator[Part]:
    if lines := [each for item in items for each in beside(("· ", MUTED), item, width)]:
        yield from ("", heading)
        yield from lines


def progress(doing: str, share: float, width: int) -> Iterator[Part]:
    yield f"{doing}…"
    yield bar(share, width, MAIN)


def failure(error: CtxladderError, width: int) -> Iterator[Part]:
    yield ("Nothing was written.", f"bold {BAD}")
    yield error.message


def after(inspection: Inspection, exported: Exported, is_demo: bool, width: int) -> Iterator[Part]:
    yield line(("✓ Written", f"bold {GOOD}"), " as ", exported.title)
    if exported.resume_command:
        yield from ("", "Resume it with this command, which is printed again when you quit:", "")
        yield (exported.resume_command, f"bold {MAIN}")
        yield from ("", (exported.path, MUTED))
    else:
        yield from ("", "It is a document to read, or to give to any model:", "")
        yield (exported.path, f"bold {MAIN}")
    if is_demo:
        yield (FROM_THE_DEMO, WARN)
    else:
        yield from _warnings((each for each in exported.findings if each not in inspection.report.findings), width)
