"""Claude Code's own texts, which it stores as if the person or the model had written them."""

import re
from pathlib import Path

from ctxladder_core.conversation.entry import BOILERPLATE, NOTE, OWN_TEXT, PROMPT, Kind, own_kind

EXHAUSTED = ("You've hit your", "You're out of extra usage", "Claude AI usage limit reached")
LIMIT_NOTICES = (*EXHAUSTED[:2], "You've used", "You're now using extra usage", "You're close to")
INTERRUPTED = "[Request interrupted by user"
SIDE_FILE = "<persisted-output>"

CAVEATS = ("<local-command-caveat>", "Caveat: The messages below were generated")
LOCAL = ("<command-name>", "<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>", *CAVEATS)
"""What a command that ran in the client leaves. It starts no turn."""
INJECTED = (INTERRUPTED, "<task-notification>", "<ide_", "<user-memory-input>", "<user-prompt-submit-hook>")

_BUILT_IN = re.compile(
    r"<command-name>/?(?:add-dir|agents|clear|compact|config|context|effort|export|fast|mcp|model|"
    r"output-style|permissions|plugin|rename|resume|theme)<"
)
_TYPED_AFTER_IDE = re.compile(r"<(ide_\w{1,40})>(?:(?!</ide_).)*+</\1>\s*+[^<]", re.DOTALL)
_ARGUMENTS = re.compile(r"<command-args>\s*+[^<]")
_ONLY_A_REMINDER = re.compile(r"\s*<system-reminder>(?:(?!</system-reminder>).)*+</system-reminder>\s*", re.DOTALL)
PREAMBLE = re.compile(
    r"\s*+(?:This session is being continued[^\n]*+)?+"
    r"(?:\s*+(?:<system-reminder>.{0,4000}?</system-reminder>|Summary:|<summary>))*+\s*+",
    re.DOTALL,
)
"""What the client puts before the text of a summary."""
_RATE_LIMITED = re.compile(r"\b429\b|rate_limit_error|(?:usage|hour|weekly|session) limit reached", re.IGNORECASE)
_NOT_QUOTA = re.compile(r"overloaded|not your usage limit", re.IGNORECASE)
_SIDE_FILE_NAME = re.compile(r"tool-results[/\\]([\w-][\w.-]{0,200})")

FIXED_PATTERNS = (
    "</?ide_(?:selection|opened_file)>",
    _BUILT_IN.pattern,
    f"(?i:{_RATE_LIMITED.pattern}|{_NOT_QUOTA.pattern})",
)
"""The patterns above that match only the client's own words."""


def side_file_name(result: str) -> str | None:
    """The file that holds all of a result of which the transcript has only a preview."""
    match = _SIDE_FILE_NAME.search(result, 0, 1000) if result.startswith(SIDE_FILE) else None
    return match[1] if match else None


def side_file(transcript: Path, name: str) -> Path:
    return transcript.with_suffix("") / "tool-results" / name


def user_kind(text: str, by_client: bool) -> Kind:
    """Who wrote a text in a user record."""
    if by_client and text.startswith(OWN_TEXT):
        return own_kind(text)
    if text.startswith(CAVEATS) or _ONLY_A_REMINDER.fullmatch(text):
        return BOILERPLATE
    if by_client or (text.startswith(INJECTED) and not _TYPED_AFTER_IDE.match(text)):
        return NOTE
    if text.startswith("<command-name>") and _ARGUMENTS.search(text) and not _BUILT_IN.match(text):
        return PROMPT
    return NOTE if text.startswith(LOCAL) else PROMPT


def summary_text(text: str) -> str:
    """A stored summary without the client's preamble."""
    preamble = PREAMBLE.match(text)
    return text[preamble.end() if preamble else 0 :].replace("’", "'")


def says_quota_is_out(text: str, rate_limited: bool = False) -> bool:
    """Whether an error's text is about quota, and not about an overloaded server or an expired login."""
    text = text[:2000].replace("’", "'")
    if any(notice in text for notice in EXHAUSTED):
        return True
    return (rate_limited or bool(_RATE_LIMITED.search(text))) and not _NOT_QUOTA.search(text)
