import pytest

from ctxladder_tui.widgets.drawing import plain
from ctxladder_tui.widgets.formatting import diff, markdown
from tests.support.screens import drive, press, session_app, shown
from tests.support.sessions import CLIENTS, EARLIER, RECORDERS, chat, export, story

pytestmark = pytest.mark.slow


def view(pilot):
    return pilot.app.screen.view


@pytest.fixture
def source(tmp_path):
    return story("claude").save(tmp_path, EARLIER)


@pytest.mark.parametrize("client", CLIENTS)
def test_replies_are_markdown_edits_are_diffs_and_calls_are_folded(tmp_path, client):
    session = RECORDERS[client]("test")
    session.prompt("Fix **it**")
    session.edit("a.py", "x = 1", "x = 2")
    session.run("pytest -q", "collected 14 items\n14 passed")
    session.say("It is **done**.")

    async def script(pilot):
        await press(pilot, "5")
        for words in ("Fix **it**", "- x = 1 + x = 2", "ran pytest -q 14 passed kept", "It is done."):
            assert words in shown(pilot.app)
        assert "collected" not in shown(pilot.app)
        await press(pilot, "l", "j", "j", "enter")
        assert "collected 14 items" in shown(pilot.app)

    drive(session_app(session.save(tmp_path, EARLIER)), script)


def test_a_turn_that_is_kept_reaches_the_next_model_whole(source):
    def is_whole(pilot):
        turn = view(pilot).transcript.turns[2]
        items = view(pilot).transcript.items[turn.start : turn.end]
        return {view(pilot).fate_of_item(item) for item in items} <= {"stays", "left out"}

    async def script(pilot):
        assert not is_whole(pilot)
        await press(pilot, "5", "g", "j", "j", "space")
        assert is_whole(pilot) and "● keep" in shown(pilot.app)
        await press(pilot, "m")
        assert "as the next model gets it" in shown(pilot.app)
        text = pilot.app.screen.query_one("#text")
        assert sorted(text.transcript.entries(0, len(text.items)), key=id) == sorted(
            view(pilot).inspection.context.history, key=id
        )
        await press(pilot, "l", "G")
        assert "[ctxladder hand-over" in shown(pilot.app)

    drive(session_app(source, budget=15_000), script)


def test_a_search_finds_what_the_ladder_removes_and_all_matches_are_marked(source):
    async def script(pilot):
        await press(pilot, "5", "m", "slash", *"POSTED", "enter")
        hits = pilot.app.screen.focused.items
        assert any(view(pilot).fate(hit.entry) != "stays" for hit in hits) and "as it happened" in shown(pilot.app)
        await press(pilot, "n")
        assert hits[1].entry in pilot.app.screen.query_one("#text").current.entries
        await press(pilot, "A", "x")
        assert list(view(pilot).marks) == view(pilot).unit_ids(hit.entry for hit in hits)
        await press(pilot, "escape")
        assert "Turns" in shown(pilot.app)

    drive(session_app(source, budget=8_000), script)


def test_a_search_finds_what_an_earlier_export_stored(tmp_path):
    session = RECORDERS["claude"]("test")
    session.prompt("look")
    session.run("cat log", "plain words\n" * 5_000 + "needle\n" + "plain words\n" * 5_000)
    session.say("seen")
    exported = export(session.save(tmp_path, EARLIER), tmp_path / "out.jsonl", budget=2_000)

    async def script(pilot):
        await press(pilot, "5", "slash", *"needle", "enter")
        assert "stored" in shown(pilot.app)
        await press(pilot, "enter")
        assert "Removed by an earlier export" in shown(pilot.app)

    drive(session_app(tmp_path / exported.path), script)


def test_every_line_of_a_long_reply_comes_into_view_in_both_directions(tmp_path):
    session = chat("claude")
    session.say("\n".join(f"row-{number}." for number in range(24)))
    session.prompt("thanks")

    async def script(pilot):
        await press(pilot, "5", "l")
        for keys in ("k" * 6, ["pagedown"] * 2):
            seen = shown(pilot.app)
            for key in keys:
                await press(pilot, key)
                seen += shown(pilot.app)
            assert all(f"row-{number}." in seen for number in range(24))

    drive(session_app(session.save(tmp_path, EARLIER)), script, (80, 24))


def test_markdown_makes_no_link_and_loses_no_text():
    text = "[a](http://x.test) <b>tag</b> ![pic](y.png) [/bold] &#x202e; \x1b[2J\n```[red]\n[@click=app.quit]\n```"
    lines = markdown(text, 200)
    drawn = " ".join(map(plain, lines))
    assert all(words in drawn for words in ("http://x.test", "<b>tag</b>", "y.png", "[/bold]", "[@click=app.quit]"))
    assert not set(drawn) & set("\x1b\u202e")
    words = {word for row in lines for span in row.spans for word in span.style.split()}
    assert all(word.startswith("$text-") or word in ("bold", "italic", "strike") for word in words)


def test_a_diff_colours_code_and_counts_the_lines_that_it_leaves_out():
    lines = diff("def a():\n" + "    pass\n" * 9, "def a():\n    return\n", 40, "a.py", longest_run=2)
    assert [row.plain.strip() for row in lines] == ["def a():", *["-     pass"] * 2, "- … 7 more lines", "+     return"]
    assert lines[0].spans
