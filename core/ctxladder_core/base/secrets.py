"""Finds the secrets in a session's text, and leaves its code alone."""

import re
from typing import NamedTuple

_FORMS = {
    "GitHub token": re.compile(r"\b(gh[pousr]_[A-Za-z0-9]{36,})"),
    "password": re.compile(r"(?m)^[A-Z_]{0,40}(?:PASSWORD|SECRET|TOKEN|KEY)=([\w+/=-]{6,})$"),
}


class Secret(NamedTuple):
    start: int
    end: int
    kind: str
    """In a word or two, for people."""


def secrets_in(text: str) -> list[Secret]:
    """In order, and never overlapping. `text` is plain text: decode JSON first."""
    found = {match.span(1): kind for kind, form in reversed(_FORMS.items()) for match in form.finditer(text)}
    return [Secret(*span, kind) for span, kind in sorted(found.items())]
