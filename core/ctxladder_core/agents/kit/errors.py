"""Tells from the words of a failed request what it means: no quota and until when, a refusal, or a passing trouble.

Every pattern here matches only servers' and clients' fixed words, and figures. So redaction can keep what they
match, and a redacted error means what the original did.
"""

import json
import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache

from ctxladder_core.base.instants import from_epoch
from ctxladder_core.conversation.model import Limit, Objection, RefusedRequest

READ_CHARS = 4000
"""How much of an error's text counts."""
_SHORT_WAIT = timedelta(minutes=5)

# A space in these patterns stands for `_` and `-` too, since the same words come as codes.
_STATUS = r'(?:^|(?:status|error|rejected|"code"):? \(?)'
_LONG_PERIOD = r"per ?(?:day|week|month)|\b[TR]PD\b|(?:daily|weekly|monthly) (?:quota|limit)"
_PASSING = (
    r"per ?(?:min(?:ute)?|second)|\b[TR]PM\b|concurrent (?:connections|requests)|overloaded|not your usage limit|"
    r"temporarily (?:rate limited|limiting)|no capacity available"
)
_OUT_OF_QUOTA = (
    r"usage ?limit|usage not included|(?:hour|weekly|session) limit reached|quota exceeded|insufficient quota|"
    r"exceeded your current quota|exhausted your (?:capacity|daily quota)|provider\.quota|billing error|"
    r"credit balance is too low|insufficient (?:credits|balance)|out of credits|spend(?:ing)? (?:cap|limit)|"
    rf"payment required|{_STATUS}402\b|You['’]ve (?:hit|reached) your|"
    r"You['’]re out of (?:usage credits|extra usage)|Your org is out of usage|Your seat type doesn['’]t include|"
    r"Your usage allocation has been disabled|requires usage credits"
)
_TOO_MANY = rf"{_STATUS}429\b"
_RATE_LIMITED = rf"{_TOO_MANY}|rate ?limit|resource exhausted|too many requests"
_OBJECTIONS = {
    Objection.CIPHERTEXT: r"encrypted content",
    Objection.REASONING: (
        r"`(?:redacted_)?thinking`|thinking (?:block|signature)|thought ?signature|of type 'reasoning'"
    ),
    Objection.OVERSIZED_INPUT: r"\.(?:arguments|input)': string too long",
    Objection.DOCUMENT: r"\bPDF\b",
    Objection.IMAGE: (
        r"\.image\.source|image_url|image (?:exceeds|dimensions|was too large|data|parse)|many image|too many images|"
        r"(?:process|invalid|input|unsupported) image|image in the conversation"
    ),
    Objection.TOO_LONG: (
        r"(?:prompt|input|conversation) (?:is )?too long|context (?:length|window) exceeded|context ?overflow|"
        r"exceeds? (?:the )?(?:available )?context (?:window|limit|size)|maximum (?:context|prompt) length|"
        r"exceeds the maximum number of tokens|context limit reached|ran out of room|request too large|"
        r"(?:payload|entity) too large"
    ),
    Objection.UNPAIRED_CALL: (
        r"`tool_(?:use|result|use_id)`|tool use concurrency|no tool (?:output|call) found|"
        r"function (?:response|call) (?:parts|turn)|'tool_calls'"
    ),
    Objection.EMPTY_TEXT: r"must be non empty|must contain non whitespace|must have non empty content",
    Objection.BAD_CHARACTER: r"(?:low|high|lone) surrogate",
    Objection.BAD_NAME: r"(?:should|does not) match pattern",
    Objection.LOGIN: (
        r"authentication (?:error|failed)|failed to authenticate|unauthorized|invalid (?:x )?api key|run /login|"
        rf"api key not valid|token has expired|provider ?auth|{_STATUS}401\b"
    ),
    Objection.INVALID: rf"invalid (?:request|argument|property|value|type|')|bad request|{_STATUS}4(?:00|22)\b",
}
"""The first that matches is meant."""
_FIGURES = {
    "length": r"string with length (\d{1,9})",
    "window": r"(?:tokens > |context length is |prompt length is |tokens allowed \(?)(\d{4,8})",
}
_MESSAGE = r'"message": ?("(?:[^"\\]|\\.)++")'

_ALL = (_LONG_PERIOD, _PASSING, _OUT_OF_QUOTA, _RATE_LIMITED, *_OBJECTIONS.values(), *_FIGURES.values())


def read_error(
    text: str,
    line: int,
    at: datetime | None,
    *,
    code: str = "",
    status: int | None = None,
    resets_at: datetime | None = None,
    bare_429_passes: bool = False,
) -> Limit | RefusedRequest | None:
    """What an error means for its session. None is a trouble that passes, such as a limit for each minute.

    `code` is the agent's own name for the error, and `resets_at` a time that it stored beside the text. A 429 that
    does not say which limit it is counts as quota, unless the agent would have said so: `bare_429_passes`.
    """
    text = text[:READ_CHARS]
    words = f"{text}\n{code}\nstatus {status}"
    resets_at = resets_at or reset_time(text, at)
    is_soon = bool(at and resets_at and resets_at - at <= _SHORT_WAIT)
    is_quota, is_rate_limit = _says(_OUT_OF_QUOTA, words), _says(_RATE_LIMITED, words)
    if (is_quota or is_rate_limit) and _says(_LONG_PERIOD, words):
        # Some servers suggest a retry in seconds, whichever limit it was.
        return Limit(line, at, None if is_soon and is_rate_limit else resets_at)
    if _says(_PASSING, words):
        return None
    if is_quota:
        return Limit(line, at, resets_at)
    objection = next((each for each, pattern in _OBJECTIONS.items() if _says(pattern, words)), None)
    if _says(_TOO_MANY, words) or (is_rate_limit and not objection):
        return None if is_soon or bare_429_passes else Limit(line, at, resets_at)
    if objection is None or (status or 0) >= 500:
        return None
    figures = {name: int(match[1]) for name, pattern in _FIGURES.items() if (match := _words(pattern).search(text))}
    return RefusedRequest(line, objection, _inner_message(text), **figures)


def fixed_words(text: str) -> list[tuple[int, int]]:
    """Where an error's text has the words by which `read_error` tells what it means."""
    return [match.span() for pattern in _ALL for match in _words(pattern).finditer(text, 0, READ_CHARS)]


def _says(pattern: str, words: str) -> bool:
    return _words(pattern).search(words) is not None


@cache
def _words(pattern: str) -> re.Pattern[str]:
    """Most sessions have no error, so no pattern is compiled before it is needed."""
    return re.compile(pattern.replace(" ", "[-_ ]"), re.IGNORECASE)


def _inner_message(text: str) -> str:
    """The server's sentence, out of the JSON that clients print around it."""
    match = re.search(_MESSAGE, text)
    try:
        message: str = json.loads(match[1]) if match else text
    except ValueError:
        return text
    return message.encode(errors="replace").decode()


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_LEAD = r"(?:resets?|try again|retry)"
_EPOCH = re.compile(r"(?<=limit reached)\|(\d{10})\b")
_UNIT = r"(?:days?|hours?|hrs?|min(?:ute)?s?|sec(?:ond)?s?|ms|[dhms])(?![a-z])"
_DELAY = re.compile(rf"{_LEAD} in ((?:\d{{1,4}}(?:\.\d{{1,9}})? ?{_UNIT},? ?(?:and )?){{1,4}})", re.IGNORECASE)
_CLOCK = re.compile(
    rf"{_LEAD} (?:at |on )?"
    rf"(?:(?P<weekday>{'|'.join(_WEEKDAYS)})[a-z]{{0,6}},? (?:at )?)?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}} (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    rf"(?:(?P<year>\d{{4}}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))?(?: ?(?P<half>[ap]m)|(?<=:\d\d))(?: \((?P<zone>[A-Za-z0-9_/+-]{1,40})\))?",
    re.IGNORECASE,
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


def reset_phrase(notice: str) -> re.Match[str] | None:
    """The words of `notice` that name a reset time."""
    return _EPOCH.search(notice) or _DELAY.search(notice) or _CLOCK.search(notice)


def reset_time(notice: str, seen_at: datetime | None) -> datetime | None:
    """The first moment after `seen_at` that fits the notice. With no zone named, the client meant local time."""
    match = reset_phrase(notice)
    if match and match.re is _EPOCH:
        return from_epoch(int(match[1]))
    if not match or not seen_at:
        return None
    if match.re is _DELAY:
        parts = re.findall(r"([\d.]{1,14}) ?(ms|[dhms])", match[1].lower())
        return seen_at + timedelta(seconds=sum(float(count) * _SECONDS[unit] for count, unit in parts))
    try:
        return _next_on_the_clock(match, seen_at).astimezone(UTC)
    except (ValueError, LookupError, OSError, OverflowError):  # An impossible date, or an unknown zone.
        return None


def _next_on_the_clock(match: re.Match[str], seen_at: datetime) -> datetime:
    from zoneinfo import ZoneInfo  # Every start would wait for it.

    zone: tzinfo | None = ZoneInfo(match["zone"]) if match["zone"] else None
    now = seen_at.astimezone(zone)
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    moment = now.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    if match["month"]:
        month = _MONTHS.index(match["month"].lower()) + 1
        year = int(match["year"] or now.year + (month < now.month))
        return moment.replace(year=year, month=month, day=int(match["day"]))
    if match["weekday"]:
        moment += timedelta(days=(_WEEKDAYS.index(match["weekday"].lower()) - now.weekday()) % 7)
    # Clients round the time down to the minute, so a notice from that very minute means today.
    if moment + timedelta(minutes=1) <= now:
        moment += timedelta(days=7 if match["weekday"] else 1)
    return moment
