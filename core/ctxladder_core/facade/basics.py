"""What every command needs. It is quick to import: nothing here loads pydantic or an agent."""

from ctxladder_core.base.errors import CtxladderError, InputError, Refusal
from ctxladder_core.base.progress import Progress, reporting
from ctxladder_core.base.wording import clip, counted, rounded
from ctxladder_core.usecases.find import LAST, locate_session
from ctxladder_core.usecases.options import Options

__all__ = [
    "LAST",
    "CtxladderError",
    "InputError",
    "Options",
    "Progress",
    "Refusal",
    "clip",
    "counted",
    "locate_session",
    "reporting",
    "rounded",
]
