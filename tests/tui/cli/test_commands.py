"""The command line as a whole: its contract, and how it fails."""

import os
import re
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from ctxladder_core import GateState, Outcome
from ctxladder_core.usecases.options import token_count
from ctxladder_demo.scenarios import SCENARIOS
from ctxladder_tui.cli.arguments import COMMANDS
from tests.support.commands import CTXLADDER, spawn
from tests.support.machine import install
from tests.support.sessions import EARLIER, RECORDERS, chat, hostile, recorded, story

PLAIN = recorded("claude", "a_plain_chat")


def test_the_report_has_the_fields_of_the_contract(cli):
    report = cli("report", PLAIN, "--json", "--budget", "100", "--cwd", ".").json
    contract = {
        "session": "id provider path model",
        "history": "tokens turns entries",
        "pressure": "usedTokens tokensPrecision windowTokens windowSource utilizationRatio precision source "
        "provenance observedAt",
        "quota": "exhausted resetsAt",
        "gate": "state compactRequired safeToPrepare prepareAtRatio reason remedy",
        "export": "allowed reason remedy",
        "context": "kind target budgetTokens tokensBefore tokensAfter steps",
    }
    assert all(set(names.split()) <= report[part].keys() for part, names in contract.items())
    assert {"rung", "tokensBefore", "tokensAfter", "units"} <= report["context"]["steps"][0].keys()
    assert [report[name] for name in ("schemaVersion", "capsule", "replacementIntent", "findings")] == [
        1,
        None,
        None,
        [],
    ]


def test_a_session_is_a_path_an_id_or_a_unique_prefix(cli, home):
    one, other = chat("claude"), RECORDERS["codex"]("other")
    other.id = other.records[0]["payload"]["id"] = one.id[:4] + other.id[4:]
    other.prompt("hello")
    path = install(home, one, EARLIER)
    install(home, other, EARLIER)
    for name, session in ((path, one), (one.id, one), (other.id[:8], other)):
        assert cli("report", name, "--json").json["session"]["id"] == session.id
    ambiguous = cli("report", one.id[:4])
    assert ambiguous.status == 2 and one.id in ambiguous.err and other.id in ambiguous.err


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("report missing.jsonl", "NOT_FOUND"),
        ("abc123", "NOT_FOUND"),
        ("report empty", "EMPTY"),
        ("report notes", "UNRECOGNISED"),
        ("report .", "UNREADABLE"),
        pytest.param(f"report {'x' * 300}.jsonl", "UNREADABLE", marks=pytest.mark.posix),
        ("report s --budget lots", "USAGE"),
        ("report s --budget 80.000", "USAGE"),
        ("report s --budget 0", "BAD_OPTION"),
        ("report s --threshold nan", "BAD_OPTION"),
        ("report s --to nobody", "BAD_OPTION"),
        ("report s --worker notes", "INVALID_INPUT"),
        ("report", "NOT_FOUND"),
        ("exprot s", "USAGE"),
        ("export s --to codex --model claude-opus-4-6", "BAD_OPTION"),
        ("export s --out s.zst", "BAD_OPTION"),
        ("plan", "USAGE"),
        ("export s --out notes", "OUTPUT_EXISTS"),
        ("export s --out nowhere/out.jsonl", "WRITE_FAILED"),
        ("export s --plan notes", "MALFORMED_JSON"),
        ("redact s --out s", "OUTPUT_EXISTS"),
        ("capsule verify notes", "MALFORMED_JSON"),
        ("recall abcd --grep (", "USAGE"),
        ("forget nobody", "NOT_FOUND"),
        ("demo nothing", "NOT_FOUND"),
        ("list --provider nobody", "BAD_OPTION"),
    ],
    ids=lambda value: value[:30],
)
def test_unusable_input_is_one_line_and_exit_2(cli, tmp_path, monkeypatch, words, code):
    monkeypatch.chdir(tmp_path)
    for name, content in {"empty": b"", "notes": b"some notes\n", "s": PLAIN.read_bytes()}.items():
        (tmp_path / name).write_bytes(content)
    plain, as_json = cli(*words.split()), cli(*words.split(), "--json")
    assert (plain.status, plain.out, plain.err.count("\n")) == (2, "", 1)
    assert (as_json.status, as_json.code, as_json.err) == (2, code, "")


@pytest.mark.parametrize(
    ("text", "tokens"), [("80000", 80_000), ("80k", 80_000), ("80,000", 80_000), ("1.5M", 1_500_000)]
)
def test_token_counts(text, tokens):
    assert token_count(text) == tokens


def test_with_the_quota_out_export_keeps_its_default_and_names_go(cli, tmp_path):
    (session := chat("claude")).hit_limit(now := datetime.now(UTC))
    result = cli("export", session.save(tmp_path, now))
    assert "claude --resume" in result.out and "ctxladder go" in " ".join(result.out.split())


def test_nothing_from_a_file_reaches_the_terminal_as_an_escape(cli, home):
    path = install(home, hostile(), EARLIER)
    commands = (
        ["report", path],
        ["inventory", path],
        ["list"],
        ["export", path, "--reconciled"],
        ["export", path],
        ["report", "\x1b[2J"],
    )
    for words in commands:
        for result in (cli(*words), cli(*words, "--json")):
            assert result.out + result.err and not set(result.out + result.err) & set("\x1b\x07\x9b\u202e\r")


def test_the_demo_reaches_every_outcome_and_every_verdict(cli):
    reports = [cli("demo", name, "--json").json for name in SCENARIOS]
    assert {report["context"]["kind"] for report in reports} == set(Outcome)
    assert {report["gate"]["state"] for report in reports} == set(GateState)
    assert {report["pressure"]["precision"] for report in reports} == {"EXACT", "ESTIMATED"}
    assert "REJECTED_SUMMARY" in {finding["code"] for report in reports for finding in report["findings"]}
    stages = " ".join(stage["result"] for report in reports for stage in report["planStages"])
    assert all(
        word in stages for word in ("POTENTIALLY_SUFFICIENT", "DEFINITELY_INSUFFICIENT", "PLAN_REJECTED", "STALE")
    )


def test_without_a_terminal_the_inspector_prints_the_report_and_loads_no_screen():
    script = "import sys, ctxladder_tui.cli as cli; cli.main(); assert not {'textual', 'rich'} & set(sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, PLAIN], capture_output=True, text=True)
    assert done.returncode == 0 and "NOT_REQUIRED" in done.stdout


@pytest.mark.parametrize("words", [["list"], ["status", PLAIN], ["search", "--in", PLAIN, "x"], ["export", PLAIN]])
def test_an_everyday_command_does_not_load_pydantic(words):
    script = "import sys, ctxladder_tui.cli as cli; assert cli.main() == 0; assert 'pydantic' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, *words], check=True)


def test_version_and_help():
    assert spawn("--version").out.startswith("ctxladder 0.")
    assert "example:" in spawn("plan", "check", "--help").out
    listed = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", spawn("--help").out, re.MULTILINE)
    assert listed[:5] == ["go", "status", "search", "spend", "setup"] and {*listed} == {*COMMANDS}


@pytest.mark.parametrize("flags", [[], ["--json"]])
@pytest.mark.posix
def test_the_c_locale_and_a_file_name_in_no_encoding(tmp_path, flags):
    (path := tmp_path / os.fsdecode(b"caf\xe9 \xc3\xa9.jsonl")).write_bytes(PLAIN.read_bytes())
    for command in ("report", "export", "inventory"):
        result = spawn(command, path, *flags, env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
        assert (result.status, result.err) == (0, "")


def test_a_closed_pipe_is_quiet(tmp_path):
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run(
        [*CTXLADDER, "inventory", story("claude").save(tmp_path, EARLIER)],
        stdout=write,
        stderr=subprocess.PIPE,
    )
    os.close(write)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.posix
def test_ctrl_c_is_quiet(tmp_path):
    os.mkfifo(request := tmp_path / "request")
    process = subprocess.Popen(
        [*CTXLADDER, "gate", request],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with request.open("w"):  # It returns once the command is reading.
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"")
