"""The hand-over note."""

from enum import StrEnum


class Reason(StrEnum):
    """Why a session is moved."""

    QUOTA_OUT = "quota-out"
    FULL = "full"
    REFUSED = "refused"
    CHOSEN = "chosen"
