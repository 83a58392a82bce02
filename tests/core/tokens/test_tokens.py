import base64
import hashlib
import re

import pytest

from ctxladder_core import inspect_session, read_session
from ctxladder_core.conversation.weight import UNIT, weigh
from ctxladder_demo.story import tell
from tests.support.damage import add_image
from tests.support.sessions import CLIENTS, EARLIER, RECORDERS, chat, inspect, png, story

NOISE = b"".join(hashlib.sha256(bytes([number])).digest() for number in range(200))
FIGURE = re.compile(rb'("(?:cache_read_)?input_tokens"):\d{3,}')


@pytest.mark.parametrize(
    ("text", "least", "most"),
    [
        ("The worker claims each delivery and posts it to the endpoint. " * 50, 3.8, 5.2),
        ("發票金額必須四捨五入到小數點後兩位" * 100, 0.9, 1.4),
        ("결제 금액은 반올림해야 합니다 " * 100, 1.4, 2.2),
        (NOISE.hex(), 1.1, 1.7),
        (base64.b64encode(NOISE).decode(), 1.1, 1.5),
        (" ".join(f"{byte:3}" for byte in NOISE), 1.1, 1.6),
        ("Сумма счёта должна округляться до копеек. " * 50, 2.8, 4.2),
    ],
    ids=["prose", "chinese", "korean", "hex", "base64", "columns", "russian"],
)
def test_characters_per_token(text, least, most):
    assert least <= len(text) / (weigh(text) / UNIT) <= most


def pressure_of(lines, folder):
    (folder / "s.jsonl").write_bytes(b"".join(lines))
    return inspect_session(read_session(folder / "s.jsonl")).report.pressure


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("chars_per_token", [2.0, 3.4])
def test_the_session_s_own_rate_estimates_what_the_host_did_not_report(tmp_path, client, chars_per_token):
    session = RECORDERS[client]("test")
    session.chars_per_token = chars_per_token
    tell(session)
    lines = session.lines(EARLIER)
    known = len(lines) // 2
    pressure = pressure_of(lines[:known] + [FIGURE.sub(rb"\1:0", line) for line in lines[known:]], tmp_path)
    assert "calibrated on" in pressure.provenance
    # The recorder counts every character alike, which no tokenizer does.
    assert pressure.used_tokens == pytest.approx(session.tokens, rel=0.06)
    assert pressure.used_tokens_range[0] < session.tokens < pressure.used_tokens_range[1]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("figure", [0, 50_000, 10**15, -7], ids=["zero", "repeated", "absurd", "negative"])
def test_useless_figures_fall_back_on_the_table_and_say_so(tmp_path, client, figure):
    session = story(client)
    session.prompt("and then")
    pressure = pressure_of([FIGURE.sub(rb"\1:%d" % figure, line) for line in session.lines(EARLIER)], tmp_path)
    assert "the table's rate" in pressure.provenance
    assert 50_000 <= pressure.used_tokens < 300_000


def test_an_image_counts_by_its_dimensions(tmp_path):
    def cost(*size):
        add_image(session := chat("claude"), png(*size))
        return inspect(session, tmp_path).report.history.tokens_by_kind["image"]

    assert cost(750, 100) == pytest.approx(100, abs=6)
    assert cost(4000, 4000) == pytest.approx(1600, abs=6)


def test_across_providers_the_target_s_rate_counts(tmp_path):
    claude, codex = (inspect(story("claude"), tmp_path, to=to).report.history.tokens for to in CLIENTS)
    assert codex < 0.85 * claude


def test_regular_lines_weigh_what_their_parts_do_at_every_length():
    lines = [f"line {number} of 3 output\n" for number in range(2000)]
    for count in range(100, 2000, 13):
        assert weigh("".join(lines[:count])) == pytest.approx(sum(map(weigh, lines[:count])), rel=0.03)
