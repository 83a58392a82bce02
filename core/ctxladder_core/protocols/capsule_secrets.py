"""Finds and masks secret-looking values.

There is no entropy rule: the text of a coding session is full of hashes, and a bare hash is no secret.
Every pattern starts at a word boundary or a keyword and has bounded look-back, so a search is linear.

There are three strictnesses. The verifier knows only the forms that capsule format 1 always refused, so that every
capsule once written still verifies. A request is also refused for the looser forms, if the value looks generated.
In text that we derive ourselves, the looser forms are masked whatever the value.
"""

import re
from functools import cache, lru_cache

MASK = "[masked]"

_SECRET_NAME = (
    r"(?:(?:password|passwd|secret)(?:[_-][\w-]{1,30})?|passphrase|(?<![a-z])pass|(?<=[_-])pwd|(?:api|access|secret|"
    r"private|account|signing|encryption)[_-]?key|(?<![a-z])token|(?:auth|access|refresh|api|session)token|credentials?)"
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
_NOT_MASKED = rf"(?![\\\"']{{0,2}}{re.escape(MASK)})"

# In each pattern, the group is the part to mask.
_FORMS = {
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
        rf"(?i){_SECRET_NAME}[\\\"'*`]{{0,2}}[ \t]*+(?>:=|=>|[:=](?!=))\*{{0,2}}+[ \t]*+{_NOT_MASKED}"
        r"(\\?\"[^\"\n]{1,500}\"|'[^'\n]{1,500}'|[^\s\"']{3,})"
    ),
    "a key in an assignment": r"[A-Z]_KEY=[\"']?([\w+/=-]{12,})",
    "a password on a command line": (
        r"(?:--(?:password|token|api-key|secret|cookie)[ \t]++|"
        rf"(?<!\S)(?:-u|--user)[ \t]++[\"']?[A-Za-z][\w.@-]{{0,80}}:|"
        rf"\b(?:mysql\w{{0,8}}|mariadb) [^\n]{{0,120}}?(?<= )-p){_NOT_MASKED}('[^'\n]{{1,500}}'|[^\s-]\S{{2,}})"
    ),
}

_GAP = r"[ \t\u00a0\u202f\u3000]*+"
_LOOSE_NAME = rf"(?:{_SECRET_NAME}|(?<![a-z])pwd(?!=/)|[a-z]token|密码|密碼|密钥|パスワード|비밀번호|[Пп]ароль)"
_QUOTED = r"[a-z]{0,2}(?:\\?\"{1,3}(?:[^\"\\\n]|\\[^\"\n])++|'{1,3}[^'\n]++|`[^`\n]++|[“‘「][^”’」\n]++)"
_LOOSER_FORMS = {
    "a passphrase": rf"(?i)pass(?:word|phrase){_GAP}[:：]{_GAP}{_NOT_MASKED}([^\s\"'][^\r\n]{{2,}})",
    "a password in an assignment": (
        rf"(?i){_LOOSE_NAME}[\\\"'*`\]]{{0,4}}+{_GAP}"
        r"(?::[ ]*+[a-z][\w.\[\]| ]{0,40}?(?= =|=[\"']) ?)?"  # A type, as in `key: str = …`.
        rf"(?>:=|=>|[:=：＝](?!=))\*{{0,2}}+{_GAP}(?:[|>]?-?\r?\n{_GAP})?+{_NOT_MASKED}({_QUOTED}|[^\s\"']{{3,}})"
    ),
    "a key in an assignment": rf"[A-Z]_KEY[\"']?{_GAP}[:=]{_GAP}[\"']?{_NOT_MASKED}([\w+/=-]{{12,}})",
    "a password after its name": (
        rf"(?i)(?:(?:--[a-z-]{{0,30}}?|_){_LOOSE_NAME}|(?:sshpass|login)(?: [^\n]{{0,80}}?)? -p|"
        r"(?:password|identified by)(?= +')) ++"
        rf"{_NOT_MASKED}({_QUOTED}|[^\s=:-]\S{{2,}})"
    ),
    "a password for curl": rf"\bcurl [^\n]{{0,300}}?(?<= )(?:-u|--user) ++[\"']?[^\s:]{{0,80}}:{_NOT_MASKED}(\S+)",
    "a password in XML": rf"(?i)<[\w:.-]{{0,30}}?{_LOOSE_NAME}>{_NOT_MASKED}([^<]{{1,2000}})<",
    "a token in a URL": rf"://{_NOT_MASKED}([\w-]{{12,200}})@",
    "a password in a call": rf"(?i)\([\"'][\w.-]{{0,60}}?{_LOOSE_NAME}[\"'],{_GAP}{_NOT_MASKED}({_QUOTED})",
    "a password in a sentence": rf"(?i){_LOOSE_NAME}(?: is |是){_GAP}{_NOT_MASKED}((?=\S{{0,40}}\d)\S{{8,}})",
    "a password in a URL": rf"://[^\s/:@]{{0,200}}:(?!\d{{2,5}}/){_NOT_MASKED}(\S{{1,1000}})@",
    "an authorization header": (
        rf"(?i)\bauthorization[\\\"'\]]{{0,3}}+{_GAP}[:=：]{_GAP}[\\\"']{{0,2}}+"
        rf"(?:(?:bearer|basic|token|digest) ++)?+{_NOT_MASKED}([^\r\n\"']+(?:(?<==)\"[^\r\n']*)?)"
    ),
}

_REMEMBERED = 256
"""Texts. Each of a capsule's is masked, checked, gated and verified, and nearly all match no form at all."""
_SHORTEST_GENERATED = 13
"""Letters. After `token:`, a longer word is masked even though it could be prose."""
_GENERATED = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*+[0-9])(?=[0-9]*+[A-Za-z])[A-Za-z0-9]{8}")
_PROSE = re.compile(r"(?i)(?<![\w-])(?:pass|token|secret|credentials?): +[a-z]{1,15}[.,;]?")


@cache
def _strict() -> list[tuple[str, re.Pattern[str]]]:
    """Compiled on first use: it takes long, and most commands look for no secret."""
    return [(name, re.compile(pattern)) for name, pattern in _FORMS.items()]


@cache
def _loose() -> list[tuple[str, re.Pattern[str]]]:
    """To `re.ASCII`, a word also starts right after a character of a script that has no spaces."""
    return [(name, re.compile(pattern, re.ASCII)) for name, pattern in (*_LOOSER_FORMS.items(), *_FORMS.items())]


def _is_prose(match: re.Match[str]) -> bool:
    """`tests pass: all of them` is a sentence, not an assignment."""
    return _PROSE.fullmatch(match.string, *match.span()) is not None


@lru_cache(maxsize=_REMEMBERED)
def _strict_forms_in(text: str) -> list[tuple[str, re.Pattern[str]]]:
    return [(name, pattern) for name, pattern in _strict() if pattern.search(text)]


@lru_cache(maxsize=_REMEMBERED)
def _loose_forms_in(text: str) -> list[tuple[str, re.Pattern[str]]]:
    return [(name, pattern) for name, pattern in _loose() if pattern.search(text)]


def find_strict_secret(text: str) -> str | None:
    """Say what kind of secret `text` seems to hold, of those that the verifier knows."""
    forms = _strict_forms_in(text)
    return next((name for name, pattern in forms for match in pattern.finditer(text) if not _is_prose(match)), None)


def find_secret(text: str) -> str | None:
    """Say what kind of secret `text` seems to hold, if any."""
    forms = _loose_forms_in(text)
    loose = (name for name, pattern in forms for match in pattern.finditer(text) if _GENERATED.search(match[1]))
    return find_strict_secret(text) or next(loose, None)


def mask_secrets(text: str) -> str:
    if not (_strict_forms_in(text) or _loose_forms_in(text)):
        return text
    # A private key goes first: an assignment would take only its first line, and with it the sign of the rest.
    for _, pattern in (_strict()[0], *_loose(), *_strict()):
        text = pattern.sub(_masked, text)
    return text


def _masked(match: re.Match[str]) -> str:
    if _is_prose(match) and len(match[1]) < _SHORTEST_GENERATED:
        return match[0]
    return match.string[match.start() : match.start(1)] + MASK + match.string[match.end(1) : match.end()]
