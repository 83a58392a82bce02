"""Finds the secrets in a session's text, and leaves its code alone.

A secret is known by its own shape, as a key with its issuer's prefix is, or by its place: after a name such as
`DB_PASSWORD`, in a URL, in a header or on a command line. Randomness alone says nothing, since sessions are full of
hashes. No comment in the text can switch a form off.

Each form looks a bounded way ahead, or takes what it has read, so a search is linear. A form is compiled, and searched
for, only once a text has one of its cues.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ctxladder_core.base.secret_values import CUES, assigned_secret, is_generated, is_literal, is_no_word
from ctxladder_core.base.spans import COLOUR_CODE, Span, merged, seen_through

_AWS_KEY = r"(?:AKIA|ASIA)[A-Z0-9]{16}\b|ABSK[A-Za-z0-9+/=]{100,}"
_PREFIXED_KEYS = (
    r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}",
    r"gl(?:pat|rt|dt|ptt|ft|cbt|oas|agent)-[\w-]{20,}(?:\.\w\w\.\w{9})?",  # GitLab.
    r"sk-ant-[a-z]{3,5}\d\d-[\w-]{16,}",
    r"sk-(?:proj|svcacct|admin)-[\w-]{20,}",  # OpenAI.
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/=]{24,}",  # Stripe.
    _AWS_KEY,
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}[\w-]|GOCSPX-[\w-]{20,}|1//0[\w-]{40,}",  # Google.
    r"(?:xox[a-z]|xapp)-\d[A-Za-z0-9-]{10,}",  # Slack.
    r"(?:npm|hf)_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}",
    r"[MNO][DTjz][A-Za-z0-9]{22,26}\.[\w-]{6}\.[\w-]{27,}",  # Discord.
    r"(?<!\w)(?<![\w-]-)eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w.-]{7,}[\w-]",  # A JSON web token.
    r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    r"LS0tLS1CRUdJTi[A-Za-z0-9]{0,16}?(?:UFJJVkFU|BSSVZBVE|QUklWQVR)[\w+/=]+",  # PEM, in base 64.
    r"sk-(?:[a-z0-9]{1,10}-){0,3}(?=[\w-]{0,40}\d)(?:[A-Za-z0-9]{20}|(?=[\w-]{0,20}[A-Z])[\w-]{32})[\w-]*",
    r"(?:gsk|r8|sbp|shp(?:at|ss|ca)|do[opr]_v1|lin_api|ntn|rubygems|glsa|nfp|sntryu|lsv2_(?:pt|sk))_[A-Za-z0-9]{30}\w*",
    r"(?:xai|pplx|nvapi|tvly|PMAK)-(?=[\w-]{0,40}[A-Z])[\w-]{32,}",
    r"(?:dckr_pat|sb_secret|figd)_[\w-]{24,}|tskey-[a-z]{3,8}-\w{8,20}-\w{20,}|hv[sb]\.[\w-]{24,}",
    r"SG\.[\w-]{16,32}\.[\w-]{16,}|dapi[0-9a-f]{32}|ATATT3[\w=-]{40,}|sntrys_[\w+/=]{40,}|dp\.(?:pt|st)\.[\w.]{40,}",
)
_ANY_PREFIXED_KEY = r"(?a)\b(?=[\w./-]{16})(?:" + "|".join(_PREFIXED_KEYS) + ")"
_BLANKED = r"(?i)x{8}|[_-]your|your[_-]|[_-]here$|redacted|placeholder"


def _is_credential(value: str) -> bool:
    """Basic authentication is base 64, which need not have a digit."""
    return is_literal(value) and (is_generated(value) or value.endswith("="))


class _Form(NamedTuple):
    cues: tuple[str, ...]
    pattern: str
    """Is searched for in the text's lower case. The last group that matches is the value."""
    accepts: Callable[[str], bool] = is_literal


_ARGUMENT = r"""(?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|(?!-)([^\s"'`;|]{1,200}))"""
_SAME_COMMAND = r"(?:[^\s|;]{0,200}+(?:[ \t]|(?<=[\\ ])\n)[ \t]{0,40}+){0,24}?"
_TO_HEADER_VALUE = r"""["'\]]{0,2} ?[:=,] ?["'`]?"""
_FORMS = (
    _Form(("hooks.slack.com/",), r"\.com/(?:services|workflows|triggers)/([a-z0-9/]{24,})", is_generated),
    _Form(("/api/webhooks/",), r"/api/webhooks/\d{17,20}/([\w-]{40,})", is_generated),
    _Form(("://",), r"""://[^\s/:@"'`]{0,100}:(?!\d{1,5}[,?#])([^\s/"`]{1,200})@[\w\[$<{]"""),
    _Form(
        ("://",),
        r"""://[^\s/:@"'`]{0,100}:(?!\d{1,5}[,?#/])([^\s@"`]{1,200}+)(?<!/)@\w""",  # It has a slash.
        lambda value: is_literal(value) and is_no_word(value),
    ),
    _Form(("@tcp(", "@unix("), r"""\w:([^\s:"'`]{1,200})@(?:tcp|unix)\("""),  # Go's MySQL driver.
    _Form((":5432:", ":*:"), r"""[\w*]:(?:5432|\*):[\w*-]{1,64}:[\w*.-]{1,64}:([^\s"]{1,200})"""),  # `.pgpass`.
    _Form(("://",), r"://([\w-]{20,200})(?::|:x-oauth-basic)?@\w", is_generated),
    _Form(("sig=", "signature="), r"[?&-]sig(?:nature)?=([\w%+/=-]{32,})", is_generated),
    _Form(("bearer ",), r"bearer ++([\w.~+/|-]{7,}[\w+/]=*)", is_generated),
    _Form(
        ("authorization",),
        rf"authorization{_TO_HEADER_VALUE}(?:basic|bearer|token|bot|apikey|api-key|key|oauth) ([\w.~+/:|=-]{{6,}})",
        _is_credential,
    ),
    _Form(("authorization",), rf"""authorization{_TO_HEADER_VALUE}([\w.+/=-]{{16,}}+)(?!\()""", is_generated),
    _Form(("curl ",), rf"""curl {_SAME_COMMAND}(?:-u ?|--user[ =])["']?[^\s:]{{0,80}}:([^\s"'`]{{1,200}})"""),
    _Form(("curl ",), rf"""curl {_SAME_COMMAND}(?:-u ?|--user[ =])["']?([\w-]{{16,200}}):""", is_generated),
    _Form(
        ("mysql", "mariadb"),
        rf"m(?:ysql|ariadb)\w{{0,6}} {_SAME_COMMAND}-p(?!\d+:\d|ath\b|rint|rune){_ARGUMENT}",
    ),
    _Form(("sshpass ",), rf"sshpass -p ?{_ARGUMENT}"),
    _Form(
        ("docker login", "podman login", "az login", "oc login", "mongo", "sqlcmd"),
        rf"(?:(?:docker|podman|az|oc) login|mongo(?:sh|dump|restore)?|sqlcmd) {_SAME_COMMAND}-p (?!\d+:\d){_ARGUMENT}",
    ),
    _Form(("redis-cli ",), rf"redis-cli {_SAME_COMMAND}-a {_ARGUMENT}"),
    _Form(("requirepass ",), rf"requirepass {_ARGUMENT}"),
    _Form(("pass:",), rf"-pass(?:in|out)? pass:{_ARGUMENT}"),
    _Form(
        ("create user ", "alter user ", "grant "),
        rf"(?:user|grant) {_SAME_COMMAND}identified (?:with \w{{1,40}} )?by {_ARGUMENT}",
    ),
    _Form((" password '",), r" password '([^'\s]{1,200})'(?!\w)"),
    _Form(("login ",), r'login \S{1,100}\s[\s\d→+-]{0,40}password ([^\s"]{1,200})(?:["\r\n]|\Z)'),
)
_TELEGRAM_TOKEN = r":AA(?<=\d{8}:AA)[\w-]{30,}"
_AWS_SECRET = r"(?<![\w+/])[A-Za-z0-9+/]{40}(?![\w+/=])"
_COOKIES = rf"""cookie(?:{_TO_HEADER_VALUE}| ["'])((?:[\w.%-]{{1,100}}(?:=[^\s;"'`]*+)?(?:; ?)?+){{1,100}}+)"""
_COOKIE = r"(?:^|; ?)(?!(?i:domain|path|expires)=)[\w.%-]++=([^;]{8,})"

_ARMOUR = r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_KEY_MATERIAL = r"(?<![A-Za-z0-9+/])(?:^\+)?([A-Za-z0-9+/]{16,}+=*)"
_LAST_OF_A_KEY = r"(?<![A-Za-z0-9+/])(?:^\+)?([A-Za-z0-9+/]++=*+)[\s\"',+.…}]{0,9}$"
_MOST_HEADER_LINES = 4
"""Between the armour and the key: `Proc-Type`, `DEK-Info` and blank ones."""

_ESCAPE = r"""\\(?<!\\\\)\\*+(?:(?:u001[bB]|x1b|033)\[[\d;]{0,20}[mK]|[nrt"/]|u[0-9a-fA-F]{4})|%3D"""


def secrets_in(text: str) -> list[Span]:
    """The values alone, in order, and never overlapping. `text` may have colours and JSON's escapes, at any depth."""
    return seen_through(COLOUR_CODE, partial(seen_through, _ESCAPE, lambda plain: merged(_all_in(plain))), text)


def _all_in(text: str) -> Iterator[Span]:
    # The dotted capital I is the one letter whose lower case is longer.
    lower = text.replace("İ", "I").lower()
    yield from _private_keys(text)
    yield from _prefixed_keys(text)
    for form in _FORMS:
        for match in _matches(form.pattern, form.cues, lower):
            start, end = match.span(match.lastindex or 0)
            if form.accepts(text[start:end]):
                yield start, end
    for header in _matches(_COOKIES, ("cookie",), lower):
        for cookie in re.finditer(_COOKIE, text[header.start(1) : header.end(1)]):
            if is_literal(cookie[1]) and is_generated(cookie[1]):
                yield header.start(1) + cookie.start(1), header.start(1) + cookie.end(1)
    yield from _assigned(text, lower)


def _matches(pattern: str, cues: Iterable[str], text: str) -> Iterable[re.Match[str]]:
    for cue in cues:
        if cue in text:
            return re.finditer(pattern, text, re.ASCII)
    return ()


def _assigned(text: str, lower: str) -> Iterator[Span]:
    for cue in CUES:
        taken = 0
        for name in re.finditer(rf"(?a){cue}[\w-]{{0,30}}+", lower) if cue in lower else ():
            if name.start() >= taken and (found := assigned_secret(text, name.end())):
                yield found
                taken = found[1]


def _prefixed_keys(text: str) -> Iterator[Span]:
    for match in re.finditer(_ANY_PREFIXED_KEY, text):
        if re.search(_BLANKED, match[0]):
            continue
        yield match.span()
        if re.match(_AWS_KEY, match[0]):
            # The secret half has no prefix, and in a CSV file or a message it has no name either.
            for half in re.compile(_AWS_SECRET).finditer(text, match.end(), match.end() + 200):
                if not half[0].islower() and is_generated(half[0]):
                    yield half.span()
    for match in _matches(_TELEGRAM_TOKEN, (":AA",), text):
        before = text[max(0, match.start() - 12) : match.start()]
        yield match.start() - len(before) + len(before.rstrip("0123456789")), match.end()


def _private_keys(text: str) -> Iterator[Span]:
    """Read on from each first line and back from each last, since either end may have been cut off."""
    armour = list(re.finditer(_ARMOUR, text)) if "PRIVATE KEY" in text else []
    edges = [0, *(edge for line in armour for edge in line.span()), len(text)]
    for number, line in enumerate(armour):
        begins = line[1] == "BEGIN"
        start, end = edges[2 * number + 2 : 2 * number + 4] if begins else edges[2 * number : 2 * number + 2]
        lines = list(re.compile(".+").finditer(text, start, end))
        if places := _key_material(lines if begins else lines[::-1], begins):
            yield min(places), max(places)


def _key_material(lines: Iterable[re.Match[str]], forwards: bool) -> list[int]:
    """Where the base 64 starts and ends in each line, up to the first line without any. A margin may precede it."""
    places: list[int] = []
    ending: list[int] = []
    for number, line in enumerate(lines):
        runs = [run for run in re.finditer(_KEY_MATERIAL, line[0]) if len(run[1]) >= 60 or is_generated(run[1])]
        last = re.search(_LAST_OF_A_KEY, line[0])
        # A key's last line is too short to be known by its looks.
        is_alone = last and last[1].strip("+0123456789") and (runs or not re.search(r"[A-Za-z] +\w", line[0]))
        if last and is_alone and (bool(places or runs) if forwards else not (places or ending)):
            ending = [line.start() + last.end(1)]
        if runs:
            places += [line.start() + runs[0].start(1), line.start() + runs[-1].end(1)]
        elif places or number >= (_MOST_HEADER_LINES if forwards else 2):
            break
    return places + ending if places else []
