"""Inspecting a session, and the parts of its report."""

from ctxladder_core.conversation.findings import Finding
from ctxladder_core.shrink.carrying import Loss
from ctxladder_core.shrink.context import Outcome
from ctxladder_core.status.pressure import Pressure
from ctxladder_core.status.quota import Quota
from ctxladder_core.status.session import SessionInfo
from ctxladder_core.status.timeline import Point
from ctxladder_core.usecases.inspect import Inspection, inspect_session, rescue_options
from ctxladder_core.usecases.report import ContextInfo, Report, StepInfo

__all__ = [
    "ContextInfo",
    "Finding",
    "Inspection",
    "Loss",
    "Outcome",
    "Point",
    "Pressure",
    "Quota",
    "Report",
    "SessionInfo",
    "StepInfo",
    "inspect_session",
    "rescue_options",
]
