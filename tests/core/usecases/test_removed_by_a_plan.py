"""What a plan removed is nowhere in the export, and does not come back."""

from pathlib import Path

import pytest

from ctxladder_core import Kind, Options, Store, inspect_session, read_session
from ctxladder_demo.story import tell
from tests.support.exports import continued, plan_for, references, unit_with
from tests.support.sessions import CLIENTS, EARLIER, NOW, RECORDERS, chat, export, texts

each_removal = pytest.mark.parametrize("action", ["EXTERNALIZE", "EVICT"])


def about_the_merger(client):
    session = RECORDERS[client]("test")
    session.prompt("Draft the Zanzibar merger")
    session.say("Done.")
    session.prompt("Now fix it")
    session.say("Fixed.")
    return session


def without(path, start, action, kind="prompt"):
    return plan_for(path, {unit_with(path, start, kind).id: action})


def all_but_the_texts(home):
    return "".join(path.read_text() for path in home.rglob("*.json*"))


@each_removal
@pytest.mark.parametrize("title", [None, "Acquisition paperwork"])
@pytest.mark.parametrize("policy", ["careful", "classic"])
def test_the_first_prompt_is_gone_from_the_title_wherever_that_is_kept(tmp_path, home, action, title, policy):
    session = about_the_merger("claude")
    if title:
        session.name(title)
    source = session.save(tmp_path, EARLIER)
    exported = export(source, to="codex", policy=policy, plan=without(source, "Draft", action))
    again = export(exported.path, to="claude", budget=10**6)
    assert exported.title.startswith("Now fix it (from") and again.title.startswith("Now fix it (from")
    assert "Zanzibar" not in all_but_the_texts(home) and "Acquisition" not in all_but_the_texts(home)


@pytest.mark.parametrize(("title", "stays"), [("The Zanzibar deal", False), ("Two echo commands", True)])
def test_a_title_goes_only_if_it_has_a_word_that_went(tmp_path, title, stays):
    session = chat("claude")
    session.run("cat deal", "Zanzibar, and an echo")
    session.name(title)
    source = session.save(tmp_path, EARLIER)
    assert export(source, plan=without(source, "Zanzibar", "EVICT", "result")).title.startswith(title) is stays


@each_removal
@pytest.mark.parametrize("policy", ["careful", "classic"])
def test_an_earlier_note_does_not_keep_it(tmp_path, action, policy):
    first = Path(export(about_the_merger("claude").save(tmp_path, EARLIER), to="codex").path)
    assert "Zanzibar" in texts(read_session(first))[-1]
    second = export(first, policy=policy, plan=without(first, "Draft", action))
    assert "Zanzibar" not in Path(second.path).read_text()


@each_removal
def test_the_original_of_a_prompt_that_a_compaction_copied_is_gone_too(tmp_path, action):
    session = about_the_merger("codex")
    session.compact("Some work was done.")
    session.prompt("go on")
    source = session.save(tmp_path, EARLIER)
    assert "Zanzibar" not in Path(export(source, plan=without(source, "Draft", action)).path).read_text()


@each_removal
@pytest.mark.parametrize("to", ["codex", "gemini", "opencode"])
def test_calls_are_gone_from_the_note_and_the_capsule(tmp_path, action, to):
    session = about_the_merger("claude")
    session.edit("/zanzibar.py", "a", "b")
    session.plan({"Call zanzibar": "pending"})
    session.run("pytest zanzibar", "1 failed", failed=True)
    session.prompt("go on")
    session.say("Done.")
    source = session.save(tmp_path, EARLIER)
    units = [unit_with(source, "Draft", "prompt"), *(unit_with(source, each, "call") for each in ('{"f', '{"t', '{"c'))]
    units.append(unit_with(source, "Updated"))
    plan = plan_for(source, {unit.id: action for unit in units})
    report = inspect_session(read_session(source), Options(to=to, plan=plan, threshold=0.001), NOW).report
    assert report.capsule and "zanzibar" not in (report.capsule.model_dump_json() + report.hand_over).lower()
    assert "zanzibar" not in Path(export(source, to=to, plan=plan).path).read_text().lower()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_short_unit_is_moved_out_and_stays_out_when_the_rest_is_restored(tmp_path, client):
    session = chat(client)
    session.say("PIN 4711")
    tell(session)
    source = session.save(tmp_path, EARLIER)
    plan = without(source, "PIN", "EXTERNALIZE", "reply")
    (notice,) = (text for text in texts(read_session(export(source, plan=plan).path)) if "moved out" in text)
    assert Store().recall(*references(notice)) == "PIN 4711"
    small = export(source, plan=plan, budget=900)
    restored = read_session(export(continued(small.path, "go on"), budget=10**6).path)
    assert "first output" in "".join(texts(restored, Kind.RESULT)) and "PIN 4711" not in "".join(texts(restored))
