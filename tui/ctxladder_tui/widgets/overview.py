"""The Overview tab: the pressure and how it is known, the gate, where the tokens are, and findings."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content

from ctxladder_core.facade.basics import counted
from ctxladder_core.facade.reports import Point, Report
from ctxladder_tui import phrases
from ctxladder_tui.widgets.drawing import FAINT, MAIN, MUTED, WARN, bar, block, cell, line, tick
from ctxladder_tui.widgets.panel import Panel
from ctxladder_tui.widgets.tab import Tab
from ctxladder_tui.widgets.verdict import gate_colour

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_AXIS = 6


class OverviewTab(Tab):
    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="main"):
            with Horizontal(classes="pair"):
                yield Panel("Pressure", id="pressure")
                yield Panel("Gate", id="gate")
            yield Panel("Findings", id="findings")
            with Horizontal(classes="pair"):
                yield Panel("Tokens over the session's life", id="life")
                yield Panel("History by kind", id="kinds")
            yield Panel("Export", id="allowance")
            yield Panel("Session", id="session")

    def draw(self) -> None:
        report = self.view.inspection.report
        drawings = {
            "pressure": _pressure,
            "gate": _gate,
            "kinds": _kinds,
            "allowance": _export,
            "findings": _findings,
        }
        for name, drawing in drawings.items():
            self.query_one(f"#{name}", Panel).show(partial(drawing, report))
        self.query_one("#findings").display = bool(report.findings)
        self.query_one("#session", Panel).show(partial(_session, report, self.view.now))
        self.query_one("#life", Panel).show(lambda width: _life(report, width, max(4, self.app.size.height // 4 - 1)))


def _pressure(report: Report, width: int) -> Content:
    pressure = report.pressure
    used = f"{phrases.about(pressure.tokens_precision)}{pressure.used_tokens:,} tokens"
    return block(
        [
            line((used, "bold"), f" {pressure.tokens_precision}"),
            phrases.likely_range(pressure) or None,
            (pressure.provenance, MUTED),
        ]
    )


def _gate(report: Report, width: int) -> Content:
    gate = report.gate
    return block(
        [
            line(
                (gate.state, f"bold $text-{gate_colour(gate)}"),
                (f" threshold {gate.prepare_at_ratio:.0%}", MUTED),
            ),
            # With room left, an unmet condition is no fault.
            *(
                line(tick(rule.met or (False if gate.compact_required else None)), rule.name)
                for rule in gate.conditions
            ),
            (gate.remedy, WARN) if gate.remedy else (gate.reason, MUTED),
        ]
    )


def _life(report: Report, width: int, height: int) -> Content:
    if not report.timeline:
        return line(("The file has no token figures of the host's.", MUTED))
    columns = list(_columns(report.timeline, max(1, width - _AXIS)))
    top = max(report.pressure.window_tokens, *(column.tokens for column in columns))
    rows = []
    for row in reversed(range(height)):
        levels = (max(1, round(column.tokens / top * height * 8)) - row * 8 for column in columns)
        label = f"{top // 1000}k" if row == height - 1 else "0" * (row == 0)
        cells = "".join(_EIGHTHS[max(0, min(8, level))] for level in levels)
        rows.append(line((f"{label:>{_AXIS - 1}}", MUTED), ("│", FAINT), (cells, MAIN)))
    marks = "".join("▲" if column.compacted else " " for column in columns)
    if "▲" in marks:
        rows += [line(" " * _AXIS, (marks, WARN)), line(" " * _AXIS, ("▲ ", WARN), ("a compaction", MUTED))]
    return block(rows)


def _columns(points: Sequence[Point], count: int) -> Iterator[Point]:
    """Stretch or squeeze the points to so many columns. A compaction is marked once."""
    for column in range(count):
        start, end = column * len(points) // count, (column + 1) * len(points) // count
        tokens = max(point.tokens for point in points[start : max(end, start + 1)])
        yield Point(tokens=tokens, compacted=any(point.compacted for point in points[start:end]))


def _kinds(report: Report, width: int) -> Content:
    history = report.history
    rows = (
        line(cell(kind, 8), bar(tokens / history.tokens, max(4, width - 20), MAIN), f"{f'~{tokens:,}':>12}")
        for kind, tokens in history.tokens_by_kind.items()
    )
    counts = f"{counted(history.turns, 'turn')}, {counted(history.entries, 'entry')}"
    return block([*rows, (f"{counts}, for {report.context.target}", MUTED)])


def _export(report: Report, width: int) -> Content:
    export, context = report.export, report.context
    return block(
        [
            line(tick(export.allowed), export.reason),
            (export.remedy, WARN) if export.remedy else None,
            f"To {context.target}: {context.kind} ({phrases.OUTCOMES[context.kind]}).",
            *((f"Left out: {phrases.loss(loss)}", MUTED) for loss in context.losses),
        ]
    )


def _session(report: Report, now: datetime, width: int) -> Content:
    session, quota = report.session, report.quota
    facts = {
        "id": session.id,
        "project": session.cwd,
        "idle for": phrases.age(session.last_active, now).replace("now", "under a minute"),
        "quota": f"out until {phrases.until(quota, now)} (line {quota.line})" if quota.exhausted else "",
        "source": session.exported_from and f"{session.exported_from}, {counted(session.epoch, 'export')} ago",
    }
    return block(line(cell((name, MUTED), 10), fact) for name, fact in facts.items() if fact)


def _findings(report: Report, width: int) -> Content:
    return block(line((phrases.place(finding), WARN), f"  {finding.message}") for finding in report.findings)
