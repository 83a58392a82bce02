"""The strip on top: whose session it is, how full, and whether it is safe to act."""

from datetime import datetime

from textual.content import Content

from ctxladder_core.facade.protocols import Decision
from ctxladder_core.facade.reports import Report
from ctxladder_tui import phrases
from ctxladder_tui.widgets.drawing import BAD, GOOD, MUTED, badge, bar, block, cell, line, spread, tick

_OBSTACLES: dict[str | None, str] = {"SESSION_BUSY": "BUSY", "UNKNOWN_EFFECT": "OPEN CALL"}


def gate_colour(decision: Decision) -> str:
    return "warning" if decision.safe_to_prepare else "error" if decision.compact_required else "success"


def verdict_strip(report: Report, now: datetime, activity: str, width: int) -> Content:
    session, pressure, gate, context = report.session, report.pressure, report.gate, report.context
    badges = badge(gate.state, gate_colour(gate))
    if (obstacle := _OBSTACLES.get(report.export.code)) and not gate.compact_required:
        badges = line(badge(obstacle, "warning"), " ", badges)
    if report.quota.exhausted:
        badges = line(badge(f"QUOTA OUT until {phrases.until(report.quota, now)}", "error"), " ", badges)
    source = line((f" · {phrases.origin(session)}", MUTED))
    name = line((phrases.title(session), "bold"))
    room = width - badges.cell_length - source.cell_length - 1
    name = name.truncate(max(room, 20), ellipsis=True)
    figures = line("  ", phrases.fullness(pressure))
    meter = bar(pressure.utilization_ratio, max(8, width - figures.cell_length), GOOD, gate.prepare_at_ratio, BAD)
    if report.export.allowed:
        export = line(tick(True), f"Ready to export to {context.target}: {phrases.sizes(context)}")
    else:
        export = line(
            tick(False), ("No export yet. ", BAD), report.export.reason, (f" {report.export.remedy or ''}", MUTED)
        )
    return block(
        [
            spread(line(name, source), badges, width),
            cell(line(meter, figures), width),
            spread(export, (activity, MUTED), width),
        ]
    )
