"""Tells a secret from code, where a name such as `password` is given a value.

Three things decide: how surely the name means a secret, how surely the value is a literal, and what the value looks
like. The less sure the first two are, the more the value must look like no word.
"""

import re
from enum import Enum, auto
from functools import lru_cache

from ctxladder_core.base.spans import Span


class _Name(Enum):
    OTHER = auto()
    KEY = auto()
    """`MAPS_KEY`. Most keys are those of tables and caches."""
    QUALIFIED_PASSWORD = auto()
    """`DB_PASSWORD_REPLICA`, `resetPassword`. Most such names are those of settings, actions and fields."""
    TOKEN = auto()
    """`token`, `api_key`. Parsers and models have tokens too."""
    PASSWORD = auto()
    """`password`, `client_secret`. People choose these, so any word may be one."""


class _Place(Enum):
    MENTION = auto()
    """The value may be the next word of a sentence, or a name in a program."""
    LITERAL = auto()
    """It is a string, or a setting in a file that needs no quotes. It may still be a label."""
    VARIABLE = auto()
    """`NAME=value`, of the environment."""


CUES = (
    *("pass", "pw", "secret", "token", "key", "credential", "auth", "_pat", "_sk", "_salt"),
    *("密码", "密钥", "パスワード"),
)
"""The lower case of every name that may mean a secret has one of these."""

_NAME_CHARACTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\0-\x7f]+"
_STAGE = r"(?: (?:\d+|prod|production|dev|staging|test|local|live|old|new|base|value|b|hex)){1,3}$"
_PASSWORD = r"(?:pass(?:word|wd|phrase|code)|\w (?:pass|pwd?)|secret(?: key)?|密码|密钥|パスワード)"
_TOKEN = r"(?:token|(?:api|access|private|auth|account|signing|encryption|master|license|subscription) ?key)"
_ATTRIBUTE = (
    r"(?:ids?|ur[il]|file|path|dir|hash(?:er)?|sha|digest|type|name|length|ttl|arn|version|prefix|header|endpoint"
    r"|address|mint|regex|pattern|format|expir\w+|timeout|rounds|algorithm|field|label|error|message)"
)
_NAMES = (
    (_Name.OTHER, rf"\b(?:public|pub|publishable|max|num|has|is|use|no|show|ask|hashed) \w+$|\b{_ATTRIBUTE}$"),
    (_Name.QUALIFIED_PASSWORD, rf"^(?:reset|set|get|change|update|forgot|toggle|input|existing) {_PASSWORD}$"),
    (_Name.PASSWORD, rf"{_PASSWORD}$"),
    (
        _Name.OTHER,
        r"\b(?:site|gpg|cache|idempotency|partition|sort|primary|foreign|page|next|continuation|sync|cancel"
        r"|cancellation|eos|bos|pad|first|second) \w+$",
    ),
    (_Name.TOKEN, rf"(?:{_TOKEN}|\bcredentials?|\bauth|\w pat|key data|^pass|^pwd)$"),
    (_Name.QUALIFIED_PASSWORD, r"\bpass(?:word|wd|phrase) (?!key$)"),
    (_Name.KEY, rf"\b(?:key|\w+ (?:sk|salt))$|\b(?:{_TOKEN}|secret) "),
)
"""What the words of a name mean. The first row that matches decides."""

_QUOTED = r"""[bru]?(?P<quote>["'`])(?P<quoted>(?:(?!(?P=quote)(?!\w))[^\n]){1,300}+)"""
_BARE_CHARACTER = r"""(?:[^\s"'`，。；、]|(?<=\w)["'`](?=\w))"""
_ASSIGNMENT = (
    r"""(?:["'`*\]]{0,2}+[ \t]{0,40}+(?:(?:: ?| )?[&A-Za-z][\w.\[\]| ]{0,30}?(?= = ["']) )?"""  # Perhaps a type.
    r"(?P<sign>:=|=>|\?=|:-|：|:(?![=:])|=(?!=))(?:\*\*(?= ))?"
    r"""|(?P<field>"?\r?\n[\s\d→+-]{1,40}value:|",\s{0,40}"[Vv]alue":|" value=|>(?=[^<\n]{1,200}</))"""
    r"""|(?P<argument>["'],(?= ?["']))"""
    r"|(?P<verb>(?:(?: (?:for|of|to|on)(?: [\w.@'-]{1,40}){1,4}?)? (?:is|was)(?: now)?:?| to)(?= )|是|は)"
    r"|(?= ))"
    rf"[ \t]{{0,40}}+(?:{_QUOTED}|(?P<bare>{_BARE_CHARACTER}{{1,300}}+))"
)
_MARGIN = r"""(?:\A|["'\n])(?:[^\s"']{1,200}?[:-])?(?: {0,9}\d{1,9}[→\t:|])?[ \t<>+#-]{0,80}+(?:export )?\Z"""
"""What may stand before a line of a file: its name or number, a diff's sign, or the start of a string."""
_LINE_END = r"""[ \t]{0,80}+(?:[\r\n]|\Z|(?<=\s)#|["'](?:[,}\s]|\Z))"""
_SECTION = r"""(?m)(?:^|[\t→:+"])\[[\w .:-]{1,60}\]\r?$"""
_MORE_WORDS = r"(?: [A-Za-z0-9!]{1,30}){1,12}(?=\r?\n|\Z)"
_VARIABLE_LINE = r"(?m)^[ \d\t→+]{0,12}[A-Z][A-Z0-9_]{0,80}=\S*\r?$"
_NEXT_PARAMETER = r"[&;,](?=[\w .-]{1,40}=|$)|&&|</"

_PLACEHOLDER = (
    r"^(?:[\W_]*|\[.*\]|\[[A-Za-z]+|<.*>|<[\w -]+|__\w+__|%\w+%|@\w+@|\{.*\}|0+|%[-+#]?\w|.{0,19}(?:\.\.\.|…).{0,9})$"
    r"|\*\*\*|xxxx|XXXX|[$#%]\{|\{\{|\$\(|\{\w*\}|%[svq]\b|(?:a-z|A-Z|0-9)[\w-]{0,12}\]"
)
_FILLER_WORD = (
    r"(?i)^your|[_ -]your[_ -]|[_ -]here$|(?<!ex)change[_ -]?(?:me|this|it)|replace[_ -]?(?:me|this|with)|placeholder"
    r"|redacted|masked|(?:^|[_-])(?:xxx|example|dummy|fake|sample|mock|todo|tbd)(?:$|[_-])"
)
_VARIABLE = r"\$(?:[A-Z_][A-Z0-9_]*+|[a-z_][A-Za-z_]*+\d?|\d|env:\w++)(?:$|[/:.,;)}\\-])"
_PATH = r"(?:~|\.{1,2}|[A-Za-z]:)[/\\]|/[a-z._-]+(?:/|$)|/Users/|\w+://|arn:|[\w./-]+\.(?:json|pem|key|txt|ya?ml|env)$"
_NO_VALUE = (
    r"(?i)(?:true|false|yes|no|on|off|none|null|nil|undefined|empty|unset|set|required|optional|default|auto|read|write"
    r"|include|omit|inherit|same-origin|enabled|disabled|hidden|missing|invalid|unknown|test|value|foo|bar|n/a|text"
    r"|string|str|secretstr|bytes\d*|bool|boolean|u?int\d*|integer|number|object|any|varchar"
    r"|(?:base64|utf-?8|sha-?\d+|oauth2?|argon2|pbkdf2|aes-?\d+)[a-z-]*"
    r"|(?:my|the|some|test|new|old)?[_-]?(?:pass(?:wor[dt]|wd|phrase)?|pwd?|secret|token|(?:api[_-]?)?key))[.,;:]?"
)
_NAMES_A_SECRET = r"(?i)pass(?:word|wd|phrase)|secret|token|key|credential"
_LABEL = r"(?i)\b(?:an?|the|is|are|be|to|of|for|or|not|no|must|should|enter|required|invalid|password|secret)\b|\W$"
_EXPRESSION = (
    r"[*&!]*+[A-Za-z_][\w.?:$-]*+(?:\([\w.,()\[\]{}*&=-]*+|\[[\w.,()\[\]:]*+|<[\w.,<>\[\]]*>|\{[\w{}:,]*+)[,;:]?"
    r"|[*&!]*+[A-Za-z_]\w*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)++[!,;:)}]*|[*&!]++[A-Za-z_]++[,;)]*|[({\[|>/].{0,2}|[({].*"
)
_SHORTEST_KEY = 16


def is_literal(value: str) -> bool:
    """Whether it is filled in: no placeholder, variable, path or word such as `none`."""
    return _is_scrambled(value) or not (
        len(value) < 3
        or re.fullmatch(_NO_VALUE, value)
        or re.match(_VARIABLE, value)
        or re.match(_PATH, value)
        or re.search(_PLACEHOLDER, value[:300])
        or (re.search(_FILLER_WORD, value[:300]) and not _has_scrambled_part(value))
    )


def _is_scrambled(value: str) -> bool:
    """A password manager's work may hold brackets and dollars by chance, but it has fewer words than code has."""
    if not 12 <= len(value) <= 128 or re.search(r"\s|^[$#%]\{|^\{\{|^\$\(|\.\.\.|[…/]|a-z|A-Z|0-9", value):
        return False
    has_every_sort = all(re.search(sort, value) for sort in ("[a-z]", "[A-Z]", r"[\d@#^]"))
    return has_every_sort and len(re.findall(f"{_WORD}|.", value)) > 0.55 * len(value)


def _has_scrambled_part(value: str) -> bool:
    return any(map(_is_scrambled, re.findall(r"[A-Za-z0-9]+", value[:300])))


def is_generated(value: str) -> bool:
    """Whether a machine seems to have made it: some part does not fall into words, as a name would."""
    for part in re.findall(r"[A-Za-z0-9+/]{8,}", value):
        words = re.findall(_WORD, part)
        numbers = [word for word in words if word.isdigit()]
        has_short_words = len(part) >= 12 and len(words) * 3 > len(part)
        if len(words) > len(numbers) and (has_short_words or len(numbers) > 1 or len("".join(numbers)) > 2):
            return is_literal(value)
    return False


def is_no_word(value: str) -> bool:
    """`hunter2` and `pa$$word` are in no sentence and few programs."""
    return len(value) > 5 and bool(re.search(r"[A-Za-z]", value) and re.search(r"\d|\w[!@#$%^&*+]+\w", value))


def assigned_secret(text: str, name_end: int) -> Span | None:
    """The secret that is given to the name that ends here, if there is one."""
    before = text[max(0, name_end - 320) : name_end]
    name = before[len(before.rstrip(_NAME_CHARACTERS)) :][-80:] or before[-5:]
    before = before.removesuffix(name)
    meaning = _meaning(f"{before[-4:]}{name}" if before[-4:].lower() == "api " else name)
    if meaning is _Name.KEY and not (name.isupper() or before.endswith(("?", "&"))):
        return None
    if meaning is _Name.QUALIFIED_PASSWORD and not text.startswith(("=", " =", ":", '":'), name_end):
        return None
    if name == "PWD" or (name == "PASS" and not text.startswith("=", name_end)):  # A folder, and a test's verdict.
        return None
    match = None if meaning is _Name.OTHER else re.compile(_ASSIGNMENT).match(text, name_end)
    if not match or (match["sign"] == ":" and before.endswith("://")):  # There the name is a user's.
        return None
    found = _quoted(match, name) if match["quote"] else _bare(match, name, before)
    if not found:
        return None
    start, end, place = found
    if not _is_secret(text[start:end], name, meaning, place):
        return None
    if end == match.end() and (rest := re.compile(rf"{_BARE_CHARACTER}++").match(text, end)):
        end = rest.end()
    return start, end


@lru_cache(maxsize=1024)
def _meaning(name: str) -> _Name:
    words = re.sub(_STAGE, "", " ".join(re.findall(_WORD, name)).lower())
    return next((meaning for meaning, form in _NAMES if re.search(form, words)), _Name.OTHER)


def _is_secret(value: str, name: str, meaning: _Name, place: _Place) -> bool:
    if not is_literal(value) or re.fullmatch(r"[A-Z]+(?:_[A-Z]+\d*)+", value) or _words(value) == _words(name):
        return False
    if " " in value:
        is_label = place is not _Place.VARIABLE and re.search(_LABEL, value)
        return meaning is _Name.PASSWORD and place is not _Place.MENTION and not is_label
    if meaning is _Name.QUALIFIED_PASSWORD:
        return is_no_word(value) and not re.fullmatch(r"[\d.]+[a-z]+|[#.]?[a-z]+\d?(?:[./_-][a-z]+\d?)+", value)
    if meaning is _Name.KEY or (meaning is _Name.TOKEN and place is _Place.MENTION):
        return len(value) >= _SHORTEST_KEY and is_generated(value)
    if place is _Place.VARIABLE:
        return meaning is _Name.PASSWORD or len(value) > 5
    if meaning is _Name.TOKEN:
        return is_generated(value) or (len(value) > 7 and is_no_word(value))
    return is_no_word(value) or (place is _Place.LITERAL and value.isascii() and not _repeats(name, value))


def _repeats(name: str, value: str) -> bool:
    """`FIELD_PASSWORD = "user_password"` names a password, and is none."""
    return _words(value) <= _words(name) or "password" in _words(value)


def _words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(_WORD, text)}


def _is_tight(match: re.Match[str]) -> bool:
    return match[0].startswith("=") and not match[0].startswith(("= ", "=>"))


def _quoted(match: re.Match[str], name: str) -> tuple[int, int, _Place] | None:
    if re.match(r"[\s,;)\]}]|[+.%] ", match["quoted"]) and not _is_scrambled(match["quoted"]):
        return None  # In `"password: " + given + "!"`, the quote closes a string.
    if name.isupper() and _is_tight(match):
        place = _Place.VARIABLE
    elif match["sign"] or match["field"] or name.startswith("--") or (match["verb"] and match["quote"] != "`"):
        place = _Place.LITERAL
    else:
        place = _Place.MENTION
    return *match.span("quoted"), place


def _bare(match: re.Match[str], name: str, before: str) -> tuple[int, int, _Place] | None:
    text, (start, end), value = match.string, match.span("bare"), match["bare"]
    starts_line = re.search(_MARGIN, before[max(0, before.rfind("\n")) :]) is not None
    is_variable = name.isupper() and (_is_tight(match) or before.endswith("ENV "))
    if match[0].startswith("= ") or (
        re.fullmatch(_EXPRESSION, value) and not _only_looks_like_code(value, is_variable)
    ):
        return None
    if starts_line and match["sign"]:
        value = value.rstrip(",;\\")
    else:
        value = re.split(_NEXT_PARAMETER, value)[0].rstrip(".,;:)]}*\\")
    end = start + len(value)
    is_line = starts_line and re.compile(_LINE_END).match(text, end)
    if _is_a_name(value, name, is_variable and bool(is_line)):
        return None
    if is_variable:
        more = re.compile(_MORE_WORDS).match(text, end) if starts_line and is_literal(value) else None
        # Among other variables this is a line of a file, and no command with a variable before it.
        if more and re.search(_VARIABLE_LINE, f"{before} {text[more.end() : more.end() + 200]}"):
            end = more.end() if _meaning(name) is _Name.PASSWORD else end
        return start, end, _Place.VARIABLE
    if match["field"] or (name.startswith("--") and _is_tight(match)) or (is_line and _is_setting(match, name, before)):
        return start, end, _Place.LITERAL
    is_introduced = match["sign"] or match["verb"] or name.lower() == "password" or re.search("^--|_", name)
    is_snake_case = match["sign"] and re.fullmatch(r"[a-z]+\d{0,3}(?:_[a-z]+\d{0,3})+", value)
    return (start, end, _Place.MENTION) if is_introduced and not is_snake_case else None


def _only_looks_like_code(value: str, is_variable: bool) -> bool:
    """Some keys and passwords have dots, as `self.password` has, and a password may start with any sign."""
    may_be_chosen = is_variable and not re.search(rf"{_NAMES_A_SECRET}|env|conf|settings|args|self", value)
    if re.fullmatch(r"[\w.]+", value):
        return may_be_chosen or is_generated(value)
    return _is_scrambled(value) or (may_be_chosen and not value[0].isalpha() and is_no_word(value))


def _is_a_name(value: str, name: str, is_in_a_file: bool) -> bool:
    """`password=db_password` hands a variable on."""
    if is_in_a_file:
        return value == name
    if re.search(r"[a-z](?:Key|Token|Secret|Password)[,)]*$", value):
        return True
    if not re.fullmatch(r"[A-Za-z_]+\d?[,)]*", value):
        return False
    is_compound = re.search(r"_|[a-z][A-Z]", value) is not None
    return _repeats(name, value.rstrip("0123456789")) or (is_compound and bool(re.search(_NAMES_A_SECRET, value)))


def _is_setting(match: re.Match[str], name: str, before: str) -> bool:
    """Whether the line is of YAML, INI or the like, where a word needs no quotes. Code may look the same."""
    if match["sign"] == "=":
        return (_is_tight(match) and not before.endswith("  ")) or re.search(_SECTION, before) is not None
    is_type = re.fullmatch(r"(?:[A-Z][a-z]+)+", match["bare"]) and not name.isupper()
    return match[0].startswith(": ") and not is_type and not match["bare"].endswith(";")
