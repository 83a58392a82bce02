"""Work grows no faster than the session. It is counted, or compared between two sizes in one run."""

import json
import re
import resource
import sys
from functools import partial

import pytest

import ctxladder_core
import ctxladder_tui
from ctxladder_core import read_session
from ctxladder_core.base.masks import KnownSecrets
from ctxladder_core.base.secrets import secrets_in
from ctxladder_core.conversation.work import work_state
from ctxladder_core.records import session as records
from ctxladder_core.records.decoding import LineDecoder
from tests.support.commands import spawn
from tests.support.crowded import CROWDED, prompt_of
from tests.support.faults import FAULTY
from tests.support.patterns import Pumped, Use, is_worse_than_linear, outgrows, slow_text, uses_in
from tests.support.sessions import chat, load

pytestmark = pytest.mark.slow

# The agents run what is built from these pieces, and we never do.
USES = [use for use in uses_in(ctxladder_core, ctxladder_tui) if not use.place.endswith("kit.permissions._REGEX_OF")]
AGENTS = ("claude", "codex", "gemini", "pi", "opencode", "messages")


@pytest.mark.parametrize("use", USES, ids=lambda use: use.place)
def test_no_pattern_takes_more_than_linear_time(use):
    assert slow_text(use) is None


@pytest.mark.parametrize(
    "pattern", [r"run(?: --?\S+)* test", r"(\w+\s?)+$", r"\s+$", r"<a>.*</a>", r"key=(?=\S*\d)", r"\d+ failed"]
)
def test_a_slow_pattern_is_noticed(pattern, monkeypatch):
    monkeypatch.setattr("tests.support.patterns._HANG_SECONDS", 0.5)
    assert slow_text(Use("", re.compile(pattern), "finditer"))


def test_a_pattern_is_discovered_wherever_it_is_written(tmp_path, monkeypatch):
    (tmp_path / "invented").mkdir()
    (tmp_path / "invented/__init__.py").touch()
    (tmp_path / "invented/module.py").write_text(
        "import re\n"
        "COMPILED = re.compile('a+')\n"
        "PLAIN, TABLE = 'b+', {'name': ('[c]+',)}\n"
        "class Reader:\n"
        "    landmarks = re.compile(b'd+')\n"
        "def run(text):\n"
        "    local = re.compile('e+')\n"
        "    return COMPILED.match(text), re.sub(PLAIN, '', text), re.fullmatch('f+', text), dict(patterns=['g+'])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    uses = {use.pattern.pattern: use.method for use in uses_in(__import__("invented"))}
    del sys.modules["invented"], sys.modules["invented.module"]
    assert uses == {"a+": "match", "f+": "fullmatch"} | dict.fromkeys(["b+", "[c]+", b"d+", "e+", "g+"], "finditer")


@pytest.mark.parametrize(
    "repeated",
    [
        *("password=", "password: 'a ", "TOKEN=a1&", "key", "A_SECRET=a b\n", "\\", "\\n", "\x1b[m", "cookie: a=b; "),
        *("-----BEGIN PRIVATE" + " KEY-----\n", "aB3+\n", "eyJ-", "sk-", "://a:", "curl -u ", "DB_PASS=hunter2\\n"),
    ],
)
def test_the_search_for_secrets_is_linear_as_a_whole(repeated):
    assert not outgrows(secrets_in, Pumped("-----BEGIN PRIVATE" + " KEY-----\n", repeated, ""))


def test_masking_is_linear_in_the_number_of_secrets():
    few, many = ("".join(f"A_TOKEN=x7Kq{each}mZ\n" for each in range(count)) for count in (400, 6400))
    assert not is_worse_than_linear(lambda text: KnownSecrets().mask(text), few, many)


@pytest.mark.parametrize("flags", [24, 34, 200])
def test_a_command_with_many_flags_is_exported(tmp_path, flags):
    def capped():
        resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

    text = FAULTY["many-flags"].read_text("utf-8")
    text, commands = re.subn(r"docker run(?: --[^\s\"]+)+", "docker run" + " --rm" * flags, text)
    (path := tmp_path / "session.jsonl").write_text(text, "utf-8")
    result = spawn("export", path, "--to", "markdown", "--out", tmp_path / "out.md", preexec_fn=capped)
    assert commands and result.status == 0 and " --rm" * flags in (tmp_path / "out.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "is_a_test"),
    [
        ("uv run" + " --flag" * 34 + " pytest", True),
        ("cd app &&\n  PYTHONPATH=$(pwd) env A=1 timeout 60 .venv/bin/python3.12 -m pytest -q", True),
        ("npm run test", True),
        ("bash -lc 'mise run check'", True),
        ("uv run --quiet echo pytest", False),
    ],
)
def test_a_test_command_is_known_behind_its_wrappers(tmp_path, command, is_a_test):
    (session := chat("claude")).run(command, "3 passed")
    assert (work_state(load(session, tmp_path)).tests is not None) is is_a_test


@pytest.mark.parametrize("make", CROWDED)
@pytest.mark.parametrize("command", ["export", "search"])
def test_a_crowded_record_is_decoded_a_few_times(cli, tmp_path, monkeypatch, command, make):
    path, decode, sizes = make(tmp_path, 300), LineDecoder.decode, []
    monkeypatch.setattr(
        LineDecoder, "decode", lambda self, raw, *more: sizes.append(len(raw)) or decode(self, raw, *more)
    )
    if command == "export":
        result = cli("export", path, "--to", "codex", "--budget", "12k", "--reconciled", "--out", tmp_path / "out")
    else:
        result = cli("search", "--in", path, "needle Found")
    assert result.status == 0 and 0 < sum(sizes) < 15 * path.stat().st_size


@pytest.mark.parametrize("agent", AGENTS)
def test_a_prompt_of_many_parts_is_joined_once(tmp_path_factory, agent):
    part = {"type": "text", "text": "a line of the prompt\n" * 50}
    paths = (prompt_of(agent, tmp_path_factory.mktemp("session"), [part] * count) for count in (400, 6400))
    assert not is_worse_than_linear(read_session, *paths)


@pytest.mark.parametrize("agent", AGENTS)
def test_unknown_parts_do_not_each_hold_their_line(tmp_path, agent):
    between = {"type": "tool_result", "tool_use_id": "t"} if agent == "claude" else {"type": "text", "text": "and"}
    path = prompt_of(agent, tmp_path, [{"type": "hologram"}, between] * 300)
    assert sum(entry.chars for entry in read_session(path).entries) < 2 * len(json.dumps(path.read_text()))


def test_only_the_latest_crowded_records_are_remembered(monkeypatch):
    monkeypatch.setattr(records, "_MOST_CHARS", 500)
    recent, decoded = records.RecentRecords(), []

    def decode(place, count):
        decoded.append(place)
        return ["x"] * count

    for place in "abcdeaf" + "ab":
        assert len(recent.bodies(place, partial(decode, place, 100))) == 100
    for place in "xxyx":
        recent.bodies(place, partial(decode, place, 2))
    assert "".join(decoded) == "abcdef" + "b" + "xyx"
