"""What a shell command does, as far as its words tell."""

import re

from ctxladder_core.base.paths import without_folder

TEST_COMMAND = re.compile(
    r"(?:^|[;&|(\n]|-(?:l?c|Command) ['\"]?)[^\S\n]*+"
    # Each wrapper is read in one way only, or the ways would multiply with the flags.
    r"""(?>(?:\w++=(?:"[^"\n]{0,300}+"|'[^'\n]{0,300}+'|\[secret [^\]]{0,30}+\]|\S){0,300}+"""
    r"|env|time|timeout \S++|npx|bunx|\w++ (?:run|exec)(?: -\S++)*+|\S{0,300}python[\d.]*+(?:exe)? -m)"
    r"\s++){0,20}?(?:\S{0,300}[/\\])?"
    r"(?P<runner>pytest|unittest|jest|vitest|rspec|ctest|tox|nox|phpunit|cargo nextest|"
    r"(?:go|cargo|npm|pnpm|yarn|bun|deno|make|just|mise|mvn|gradlew?|dotnet|swift|mix)(?: run)? test|"
    r"(?:make|just|mise)(?: run)? (?:check|ci))\b"
)
SHOWS_A_FILE = re.compile(
    r"(?:^|[;&\n] ?)(?:cat|nl|sed -n|head|tail|bat|Get-Content|git (?:diff|show)) (?!<<|>|.{0,500}--stat)"
)

_HERE_DOCUMENT = re.compile(
    r"<<-? ?(['\"]?)([A-Za-z_]\w{0,40}+)\1(.{0,500}+)(?:\n(?![ \t]*+\2\b).*+)*+(?:\n[ \t]*+\2)?"
)
_IN_A_SHELL = re.compile(
    r"(?<![\w/])(?:(?:/bin/)?(?:ba|z)?sh -l?c|(?:powershell|pwsh)(?:\.exe)?(?: -No\w++)*+ -(?:Command|c)) "
    r"""(?:'([^']*+)'?|"((?:[^"\\]++|\\.)*+)"?)"""
)
_QUOTED = re.compile(r"""'[^']*+'?|"(?:[^"\\]++|\\.)*+"?|\\\n""", re.DOTALL)
_SUBSTITUTION = re.compile(r"(?<=\$)\([^()]*+\)")
_HARMLESS_REDIRECTION = re.compile(r"[\d&]?>>? ?(?:&[\d-]|(?:/dev|(?:/private)?/tmp)/[^\s;&|)]*+)")
_SEPARATOR = re.compile(r"[;&|\n()`]++")
_LEADING = re.compile(
    r"^\s*+(?:(?:\w++=\S*+|env|time|timeout \S++|if|then|else|do|while|until|xargs|!|\{)(?:\s++|$))*+"
)
_ONLY_LOOKS = re.compile(
    r"(?:ls|cat|bat|nl|head|tail|wc|[ef]?grep|rg|cd|pushd|popd|pwd|echo|printf|which|type|test|\[\[?|\}|true|"
    r"command -v|false|sleep|date|export|set|exit|for|done|fi|ps|pgrep|kill|du|df|stat|file|tree|diff|cmp|"
    r"cut|tr|uniq|jq|sort(?!.* -o)|column|"
    r"(?:Get|Select|Measure|Format|Sort|Test)-\w++|Set-Location|Write-(?:Host|Output)|"
    r"basename|dirname|realpath|readlink|printenv|whoami|uname|go (?:vet|list|version|env|doc)|"
    r"(?:sed|awk)(?!.* (?:-[a-zA-Z]*i|--in-place))|find(?!.* -(?:delete|exec|ok))|gh(?!.* (?:checkout|clone|sync))|"
    r"git(?: -[Cc] \S++| --no-pager)*+ (?:status|diff|log|show|add|commit|push|fetch|branch|tag|remote|config|grep|"
    r"blame|describe|reflog|merge-base|rev-\w++|ls-\w++|cat-file|stash list|(?:checkout -b|switch -c) \S++\s*$))"
    r"(?:\s|$)|[_$]?$"
)


def unquoted(command: str) -> str:
    """With a placeholder for each text that it only passes on, so that the rest is its own structure."""
    return _QUOTED.sub(_what_runs_in, unwrapped(command))


def unwrapped(command: str) -> str:
    """Without a shell that is called around it, and without the bodies of its here-documents."""
    return _HERE_DOCUMENT.sub(r"\3", _IN_A_SHELL.sub(_script, command))


def _script(call: re.Match[str]) -> str:
    return call[1] or call[2] or ""


def _what_runs_in(quoted: re.Match[str]) -> str:
    return "_" + "".join(_SUBSTITUTION.findall(quoted[0])) if quoted[0].startswith('"') else "_"


def may_write(command: str, project: str) -> bool:
    """Any program may change the project's files, unless it is known only to look at them, or to test them."""
    bare = _HARMLESS_REDIRECTION.sub("", unquoted(without_folder(command, project)))
    steps = (_LEADING.sub("", step) for step in _SEPARATOR.split(bare))
    return ">" in bare or not all(
        _ONLY_LOOKS.match(step) or TEST_COMMAND.match(step) or _is_a_log(step) for step in steps
    )


def _is_a_log(step: str) -> bool:
    return step.startswith(("tee /tmp/", "tee -a /tmp/"))
