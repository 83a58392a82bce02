"""What a session's records say about its quota, and about a request that the server refused."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


@dataclass(frozen=True, slots=True)
class Limit:
    """A usage limit that no successful reply has followed."""

    line: int
    hit_at: datetime | None
    resets_at: datetime | None


@dataclass(frozen=True, slots=True)
class QuotaWindow:
    """How much of one period's allowance is used, as the agent last reported it."""

    minutes: int | None
    used_percent: float
    resets_at: datetime | None


class Objection(StrEnum):
    """What a server refused a request for."""

    TOO_LONG = "too-long"
    CIPHERTEXT = "ciphertext"
    REASONING = "reasoning"
    OVERSIZED_INPUT = "oversized-input"
    IMAGE = "image"
    DOCUMENT = "document"
    UNPAIRED_CALL = "unpaired-call"
    EMPTY_TEXT = "empty-text"
    BAD_CHARACTER = "bad-character"
    BAD_NAME = "bad-name"
    LOGIN = "login"
    INVALID = "invalid"


@dataclass(frozen=True, slots=True)
class RefusedRequest:
    """A refusal that no successful reply has followed."""

    line: int
    objection: Objection
    message: str
    """The server's own words."""
    length: int | None = None
    """The length that it states of a string that is too long."""
    window: int | None = None
    """The window that it states, in tokens."""

    @property
    def is_about_the_session(self) -> bool:
        """Whether a new session could fare any better."""
        return self.objection is not Objection.LOGIN
