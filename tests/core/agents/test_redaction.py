import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxladder_core import Options, inspect_session, read_session, redact_session
from tests.support.damage import FAULTS
from tests.support.mutations import SEEDS
from tests.support.sessions import CLIENTS, EARLIER, FIXTURES, NOW, RECORDED, recorded, story


def assert_alike(source, copy, **options):
    one, other = (
        inspect_session(read_session(path), Options(expects_project=False, **options), NOW).report
        for path in (source, copy)
    )
    for facts in (
        lambda report: (
            report.context.kind,
            report.gate.state,
            replace(report.quota, server_message=None),
            report.export.code,
            report.history.entries,
        ),
        lambda report: [(finding.code, finding.line) for finding in report.findings],
    ):
        assert facts(one) == facts(other)
    assert other.history.tokens == pytest.approx(one.history.tokens, rel=0.03, abs=8)
    assert other.pressure.used_tokens == pytest.approx(one.pressure.used_tokens, rel=0.03, abs=8)


def redacted(source, folder):
    (folder := folder / "copy").mkdir()
    return redact_session(source, folder / "redacted.jsonl")[0]


@pytest.mark.parametrize(
    "source",
    [*(recorded(*case) for case in RECORDED), *(FIXTURES / "messages").iterdir()],
    ids=lambda path: path.stem[-30:],
)
def test_a_copy_gives_the_same_decisions(tmp_path, source):
    assert_alike(source, copy := redacted(source, tmp_path))
    assert copy.read_bytes().count(b"\n") == source.read_bytes().count(b"\n")
    assert copy.stat().st_size == pytest.approx(source.stat().st_size, rel=0.01)


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault.code != "TRUNCATED_ARCHIVE"], ids=str)
def test_a_copy_has_the_same_damage(tmp_path, fault):
    assert_alike(source := fault.write(tmp_path), redacted(source, tmp_path), raw_history=True)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_copy_shrinks_alike_and_keeps_its_quota(cli, tmp_path, client):
    (session := story(client)).hit_limit(NOW)
    source = session.save(tmp_path, EARLIER)
    copy = tmp_path / "copy.jsonl.zst"
    assert cli("redact", source, "--out", copy).status == 0
    assert_alike(source, copy, budget=20_000)


def planted(value, secret, random):
    """Put the secret anywhere: as a value, inside a text, as a key, or in a new field."""
    if isinstance(value, dict):
        fields = {key: planted(child, secret, random) for key, child in value.items()}
        return fields | (
            {secret: 1, "novel": {"type": secret, "model": secret, "n": 7391826450}} if random.random() < 0.2 else {}
        )
    if isinstance(value, list):
        return [planted(child, secret, random) for child in value]
    if isinstance(value, str) and random.random() < 0.25:
        cut = random.choice((0, len(value), random.randint(0, len(value))))
        return random.choice((secret, value[:cut] + secret + value[cut:]))
    return value


@settings(max_examples=120)
@given(
    st.sampled_from(SEEDS),
    st.sampled_from(["Zq7secret", "secret-plan", "7391826450", "秘密の計画", "пароль", "!#%&?@"]),
    st.randoms(use_true_random=True),
)
def test_planted_text_never_survives(tmp_path_factory, data, secret, random):
    lines = data.splitlines()
    lines += [json.dumps(planted(json.loads(line), secret, random), ensure_ascii=False).encode() for line in lines]
    folder = tmp_path_factory.mktemp("case")
    (source := folder / "s.jsonl").write_bytes(
        b"\n".join([*lines, f"not json: {secret}".encode(), f'{{"torn": "{secret}'.encode()])
    )
    copy = redacted(source, folder).read_text()
    assert all(text not in copy for text in (secret, json.dumps(secret)[1:-1], "novel", "7391826450"))


@pytest.mark.parametrize("client", CLIENTS)
def test_output_that_only_resembles_a_limit_notice_keeps_nothing(tmp_path, client):
    (session := story(client, slice(1))).run("sqlite3 db", "429|usage_limit|4155551234 try again in 5 mysecret")
    copy = redacted(session.save(tmp_path, EARLIER), tmp_path).read_text()
    assert "4155551234" not in copy and "mysecret" not in copy
