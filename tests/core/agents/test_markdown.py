"""The Markdown export, as a CommonMark parser sees it."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from ctxladder_core import Options, export_session, inspect_session
from ctxladder_core.conversation.entry import OWN_HAND_OVER
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_demo.recorders import ClaudeRecorder
from tests.support.exports import codes
from tests.support.sessions import NOW, chat, inspect, load, png, story

_TRICKS = ("```", "````", "`````", "~~~", "   ```", "\n", "\r", "\r\n", "## User", "<!--", "<pre>", "> ", "x")
tricky = st.lists(st.sampled_from(_TRICKS), max_size=12).map("".join)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(session, folder, **options):
    return Path(export_session(inspect(session, folder, to="markdown", **options)).path).read_bytes().decode()


@given(tricky, tricky, tricky)
def test_no_text_leaves_its_fence_or_its_quote(tmp_path_factory, said, command, output):
    session = ClaudeRecorder("test")
    session.name(f"title {said}")
    session.prompt(f"prompt\n{said}")
    session.say(f"reply\n{said}", final=False)
    session.run(f"COMMAND\n{command}\nEND", f"OUTPUT\n{output}\nEND")
    session.say("done")
    tokens = MarkdownIt().parse(written(session, tmp_path_factory.mktemp("source")))
    fenced = [token.content for token in tokens if token.type == "fence" and token.level == 0]
    lines = [text.replace("\r\n", "\n").replace("\r", "\n") for text in (f"{command}\n", f"{output}\n")]
    assert len(fenced) == 2 and f"COMMAND\n{lines[0]}END" in fenced[0] and fenced[1] == f"OUTPUT\n{lines[1]}END\n"
    headings = [
        tokens[at + 1].content
        for at, token in enumerate(tokens)
        if token.tag == "h2" and token.nesting == 1 and token.level == 0
    ]
    assert headings == ["User", "Assistant", "Note"]


def test_it_is_one_file_here_with_the_fitted_history_the_note_and_no_command(tmp_path):
    exported = export_session(inspect(story("codex"), tmp_path, to="markdown", budget=12_000))
    text = Path(exported.path).read_text("utf-8")
    assert Path(exported.path) == tmp_path / f"ctxladder-{exported.session_id[:8]}.md" and not exported.resume_command
    assert text.rpartition("\n## ")[2].startswith(f"Note\n\n> {OWN_HAND_OVER}")
    assert "Error of call" in text and len(text) < 12_000 * 4


def test_an_image_leaves_a_placeholder_and_a_finding(tmp_path):
    session = chat("claude")
    session.user([{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(9, 9)}}])
    session.say("seen")
    text = written(session, tmp_path)
    assert png(9, 9) not in text and "ctxladder recall" in text.partition("second answer")[2].partition("seen")[0]
    assert "images" in [loss.what for loss in inspect(session, tmp_path, to="markdown").report.context.losses]


@pytest.mark.parametrize(("model", "window"), [(None, None), ("qwen", None), ("claude-sonnet-4-5", 200_000)])
def test_the_window_is_the_named_models_or_else_small_with_a_finding(tmp_path, model, window):
    target = inspect(chat("codex"), tmp_path, to="markdown", model=model).context.target
    assert (target.window, codes(target)) == ((window, []) if window else (64_000, ["WINDOW_ASSUMED"]))


def test_plan_mode_is_said_to_be_lost_before_writing(tmp_path):
    source = replace(load(chat("claude"), tmp_path), permissions=Permissions.PLAN)
    assert "PERMISSIONS_WIDER" in codes(inspect_session(source, Options(to="markdown"), NOW).report)
