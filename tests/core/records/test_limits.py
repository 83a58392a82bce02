"""Past a limit the refusal is quick and clear: each runs under a cap on memory and on processor time."""

import resource

import pytest

from ctxladder_core.base import limits
from ctxladder_core.base.files import zstd
from tests.support.commands import spawn
from tests.support.sessions import EARLIER, chat


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (900 * limits.MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def refusal(*words):
    result = spawn(*words, "--json", preexec_fn=capped)
    assert result.status == 2 and str(words[-1]) in result.json["error"]["message"]
    return result.code


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def test_an_endless_line(tmp_path):
    start = b"".join(chat("claude").lines(EARLIER))
    assert refusal("report", sparse(tmp_path / "s.jsonl", start, 8 << 30)) == "TOO_LARGE"


def test_a_compression_bomb(tmp_path):
    (path := tmp_path / "s.jsonl.zst").write_bytes(zstd.compress(b"\n" * (16 << 20)) * 500)
    assert refusal("report", path) == "TOO_LARGE"


@pytest.mark.parametrize(
    "command", [["gate"], ["capsule", "verify"], ["inventory"], ["plan", "check", "--inventory", "x"]]
)
def test_an_oversized_protocol_file(tmp_path, command):
    assert refusal(*command, sparse(tmp_path / "f.json", b'{"units": "', 8 << 30)) == "TOO_LARGE"


def test_deep_nesting(tmp_path):
    (path := tmp_path / "f.json").write_text("[" * 1_000_000)
    assert refusal("gate", path) == "INVALID_INPUT"
    assert refusal("report", path) == "UNRECOGNISED"


def test_a_line_of_tens_of_megabytes_is_fine(tmp_path):
    session = chat("codex")
    session.run("cat dump", "a line of the dump\n" * 1_500_000)
    result = spawn(
        "export",
        session.save(tmp_path, EARLIER),
        "--to",
        "claude",
        "--budget",
        "20k",
        "--json",
        preexec_fn=capped,
    )
    assert result.json["context"]["tokensAfter"] <= 20_000
