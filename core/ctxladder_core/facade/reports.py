"""Inspecting a session, and the parts of its report."""

from ctxladder_core.conversation.findings import Finding, longer_branch
from ctxladder_core.shrink.carrying import Loss
from ctxladder_core.shrink.context import Outcome
from ctxladder_core.status.breakdown import Grouping, Share
from ctxladder_core.status.pressure import Pressure
from ctxladder_core.status.quota import Quota
from ctxladder_core.status.session import SessionInfo
from ctxladder_core.status.timeline import Point
from ctxladder_core.usecases.advice import Advice, NextStep, Urgency, advise
from ctxladder_core.usecases.inspect import Inspection, inspect_session, rescue_options
from ctxladder_core.usecases.report import ContextInfo, Report, StepInfo

__all__ = [
    "Advice",
    "ContextInfo",
    "Finding",
    "Grouping",
    "Inspection",
    "Loss",
    "NextStep",
    "Outcome",
    "Point",
    "Pressure",
    "Quota",
    "Report",
    "SessionInfo",
    "Share",
    "StepInfo",
    "Urgency",
    "advise",
    "inspect_session",
    "longer_branch",
    "rescue_options",
]
