"""What the export dialog says. Each function is given the width last, and yields lines."""

from collections.abc import Iterable, Iterator, Sequence

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.shrink.ladder import Fate
from ctxladder_core.usecases.export import Exported
from ctxladder_core.usecases.inspect import Inspection
from ctxladder_core.usecases.workbench import plan_result
from ctxladder_tui import phrases
from ctxladder_tui.widgets.drawing import BAD, GOOD, MAIN, MUTED, WARN, Part, bar, beside, cell, line

FROM_THE_DEMO = "This is a demo: it went to a scratch folder, where no agent will find it."


def before(inspection: Inspection, notes: Sequence[str], width: int) -> Iterator[Part]:
    """First what may change the person's mind, then what they get, then the detail."""
    report, check = inspection.report, inspection.report.export
    if report.diagnosis:
        yield (report.diagnosis.headline, f"bold {BAD}")
        yield report.diagnosis.remedy
        yield ""
    if not check.can_be_confirmed:
        yield ("This cannot be exported yet.", f"bold {BAD}")
        yield from filter(None, (check.reason, check.remedy))
        return
    if check.wider:
        yield from beside(("! ", f"bold {WARN}"), (check.wider, f"bold {WARN}"), width)
        yield from beside("  ", "Export all the same? A yes is remembered for this project, agent and limit.", width)
        yield ""
    if check.lifted_by_reconciling:
        yield from beside(("! ", f"bold {WARN}"), (check.reason, f"bold {WARN}"), width)
        vouched = "Export only if the agent has stopped and you have checked what it did. No open call is run again."
        yield from beside("  ", vouched, width)
        yield ""
    of_the_source = {*inspection.conversation.findings, *inspection.context.findings}
    told = report.diagnosis.finding() if report.diagnosis else None
    untold = (
        each for each in report.findings if each != told and not (check.wider and each.code == "PERMISSIONS_WIDER")
    )
    if warnings := [*notes, *(finding.message for finding in untold if finding not in of_the_source)]:
        yield from _warnings(warnings, width)
        yield ""
    for heading, texts in ({"You get": [report.context.gain]} | phrases.resuming(report.context)).items():
        for place, text in enumerate(texts):
            yield from beside((f"{'' if place else heading:<9}", MUTED), phrases.label(text, report.session), width)
    yield ""
    yield from _outcome(inspection)
    kept = "`ctxladder search` finds it again" if inspection.options.store else "nothing is stored"
    yield from _section(f"Taken out to fit; {kept}", _taken_out(inspection), width)
    yield from ("", (phrases.left_behind(report.context), MUTED)) if report.context.losses else ()
    found = phrases.by_code(each for each in report.findings if each in of_the_source and each != told)
    lines = (line((words, MUTED), (f" ({phrases.place(each)})", WARN)) for each, words in found)
    yield from _section("Found in the source", lines, width)


def _outcome(inspection: Inspection) -> Iterator[Part]:
    report = inspection.report
    yield f"{phrases.history(report, inspection.target.title)} {phrases.prompts_kept(report)}"
    if marked := plan_result(inspection, 0):
        yield f"Your marks: {marked[0].lower()}{marked[1:]}"
    note = "A note at its end tells the next model where the work stands. " if report.hand_over else ""
    yield f"{note}The original is not changed."


def _taken_out(inspection: Inspection) -> Iterator[Part]:
    """A step that only rewrites, as the translation of calls does, may save tokens too."""
    for step, info in zip(inspection.context.steps, inspection.report.context.steps, strict=True):
        if info.saved_tokens > 0 and any(change.fate not in (Fate.STAYS, Fate.STRIPPED) for change in step.changes):
            yield line(cell(phrases.rung_name(info), 22), (phrases.effect(info), MUTED))


def _warnings(messages: Iterable[str], width: int) -> Iterator[Part]:
    for message in messages:
        yield from beside(("! ", f"bold {WARN}"), (message, WARN), width)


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
        new = (each.message for each in exported.findings if each not in inspection.report.findings)
        yield from _warnings(new, width)
