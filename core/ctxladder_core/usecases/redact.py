"""Copies a session without its content, for a bug report."""

import os
from pathlib import Path

from ctxladder_core.agents.registry import SOURCES, recognise, toolbox_of
from ctxladder_core.base.atomic import refuse_existing
from ctxladder_core.base.reading import reporting_reads


def redact_session(source: str | os.PathLike[str], out: str | os.PathLike[str]) -> list[Path]:
    """Write the copy to `out`. Return it, and then the copies beside it of any files that a fork builds on."""
    location, copy = Path(source), Path(out).absolute()
    refuse_existing(copy)
    with reporting_reads(location):
        name, sample = recognise(location)
        return SOURCES[name].redact(location, copy, toolbox_of(name), sample)
