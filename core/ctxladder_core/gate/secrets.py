"""Finds and masks secret-looking values.

There is no entropy rule: the text of a coding session is full of hashes, and a bare hash is no secret.
Every pattern starts at a word boundary or a keyword and has bounded look-back, so a search is linear.
"""

import re

MASK = "[masked]"

_SECRET_NAME = (
    r"(?:password|passwd|passphrase|(?<![a-z])pass|(?<=[_-])pwd|secret|(?:api|access|secret|private|account|"
    r"signing|encryption)[_-]?key|(?<![a-z])token|(?:auth|access|refresh|api|session)token|credentials?)"
)
_KEY_PREFIXES = (
    r"sk-[\w-]{8,}",
    r"[sr]k_(?:live|test)_\w{8,}",
    r"gh[pousr]_\w{8,}",
    r"github_pat_\w{8,}",
    r"gl(?:pat|rt|dt)-[\w-]{8,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{12,}",
    r"AIza[\w-]{20,}",
    r"ya29\.[\w.-]{16,}",
    r"(?:xox[a-z]|xapp)-[\w-]{8,}",
    r"(?:npm|hf|gsk|whsec|shpat|dop_v1)_[A-Za-z0-9]{20,}",
    r"(?:pypi|xai)-[\w-]{32,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
)
_NOT_MASKED = rf"(?![\"']?{re.escape(MASK)})"

# In each pattern, the group is the part to mask.
_PATTERNS = {
    name: re.compile(pattern)
    for name, pattern in {
        "a private key": r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?s:.*?)(?:-----END [A-Z ]+-----|\Z))",
        "an API key": rf"(?<![A-Za-z0-9])({'|'.join(_KEY_PREFIXES)})",
        "a JWT": r"(?<![\w-])(eyJ[\w-]{6,}+\.[\w-]{2,}+\.[\w-]*)",
        "an authorization header": (
            rf"(?i)\bauthorization[\"']?[ \t]*+[:=][ \t]*+[\"']?(?:bearer|basic|token|digest)[ \t]++"
            rf"{_NOT_MASKED}([^\s\"']+)"
        ),
        "a bearer token": r"\b[Bb]earer[ \t]++((?=[A-Za-z._~+/-]{0,40}\d|[\w.~+/=-]{20})[\w.~+/=-]{8,})",
        "a cookie": rf"(?i)\bcookie[\"']?[ \t]*+:[ \t]*+[\"']?{_NOT_MASKED}([^\s=;]{{1,200}}=[^\r\n]+)",
        "a password in a URL": rf"://[^\s/:@]{{0,200}}:{_NOT_MASKED}([^\s/]{{1,200}})@",
        "a password in an assignment": (
            rf"(?i){_SECRET_NAME}[\"']?[ \t]*+(?::=|=>|[:=](?!=))[ \t]*+{_NOT_MASKED}"
            r"(\"[^\"\n]{1,500}\"|'[^'\n]{1,500}'|[^\s\"']{3,})"
        ),
        "a password on a command line": rf"--(?:password|token|api-key|secret)[ \t]++{_NOT_MASKED}([^\s-]\S{{2,}})",
    }.items()
}
_PROSE = re.compile(r"(?i)(?:pass|token|secret|credentials?): +[a-z]{1,15}[.,;]?")
"""`tests pass: all of them` is a sentence, not an assignment."""


def find_secret(text: str) -> str | None:
    """Say what kind of secret `text` seems to hold, if any."""
    for name, pattern in _PATTERNS.items():
        if any(not _PROSE.fullmatch(match[0]) for match in pattern.finditer(text)):
            return name
    return None


def mask_secrets(text: str) -> str:
    for pattern in _PATTERNS.values():
        text = pattern.sub(_masked, text)
    return text


def _masked(match: re.Match[str]) -> str:
    if _PROSE.fullmatch(match[0]):
        return match[0]
    return match.string[match.start() : match.start(1)] + MASK + match.string[match.end(1) : match.end()]
