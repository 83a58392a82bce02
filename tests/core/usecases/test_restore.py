"""An export of an export starts again from the originals."""

import json
import shutil
from pathlib import Path

import pytest

from ctxladder_core import Kind, Options, Store, export_session, inspect_session, read_session, session_snapshot
from ctxladder_core.conversation.entry import OWN_TEXT
from tests.support.api_rules import check_file
from tests.support.exports import codes, continued, everything_recallable, fork, plan_for, released_export, unit_with
from tests.support.opencode import insert, recorded_database, writing
from tests.support.sessions import CLIENTS, EARLIER, chat, export, story, texts

ROOMY = 10**6


def said(path):
    """The history without our own notes. A call goes by its id, which no translation changes."""
    session = read_session(path)
    kinds = Kind.PROMPT, Kind.REPLY, Kind.CALL, Kind.RESULT, Kind.MARKER, Kind.SUMMARY
    history = [entry for entry in session.effective_history() if entry.kind in kinds]
    return [(entry.kind, entry.call_id if entry.kind is Kind.CALL else session.read(entry)) for entry in history]


@pytest.fixture
def source(tmp_path):
    return story("claude").save(tmp_path, EARLIER)


@pytest.mark.parametrize("via", CLIENTS)
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("policy", "budget"), [("careful", 1_500), ("careful", 20_000), ("classic", 45_000)])
def test_a_larger_budget_brings_everything_back_after_the_source_is_deleted(tmp_path, client, via, policy, budget):
    source = story(client).save(tmp_path, EARLIER)
    whole, first = export(source, budget=ROOMY), export(source, to=via, policy=policy, budget=budget)
    source.unlink()
    back = export(first.path, to=client, budget=ROOMY)
    check_file(client, Path(back.path))
    assert said(back.path) == said(whole.path) != said(first.path)
    assert "RESTORED" in codes(back) and back.title.count("(from") == 1


@pytest.mark.parametrize("via", ["gemini", "pi", "opencode"])
def test_an_export_to_any_agent_is_restored(source, home, via):
    first = export(source, to=via, budget=4_000)
    location = first.path
    if via == "opencode":
        with writing(database := recorded_database(home, 2)) as connection:
            insert(connection, json.loads(Path(first.path).read_text()))
        location = database / first.session_id
    assert said(export(location, to="claude", budget=ROOMY).path) == said(export(source, budget=ROOMY).path)


def test_there_and_back_shrinks_once(source):
    hops = export(source, to="codex", budget=3_000)
    for to in ("claude", "codex"):
        hops = export(hops.path, to=to, budget=5_000)
    assert said(export(hops.path, to="claude", budget=ROOMY).path) == said(export(source, budget=ROOMY).path)


@pytest.mark.parametrize("to", CLIENTS)
@pytest.mark.parametrize("keeps_lineage", [True, False])
def test_a_continued_fork_is_restored_and_its_new_turns_come_last(source, to, keeps_lineage):
    forked = continued(fork(export(source, to=to, budget=2_000).path, keeps_lineage), "one more thing")
    expected = [*said(export(source, budget=ROOMY).path), (Kind.PROMPT, "one more thing")]
    assert said(export(forked, to="claude", budget=ROOMY).path) == expected


def test_what_was_rewound_does_not_come_back(source):
    path = Path(export(source, budget=4_000).path)
    session = read_session(path)
    last = [entry for entry in session.entries if entry.kind is Kind.PROMPT][-1]
    prompt, whole = (Kind.PROMPT, session.read(last)), said(export(source, budget=ROOMY).path)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[: last.span.line - 1]))
    assert said(export(path, budget=ROOMY).path) == whole[: whole.index(prompt)]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_history_that_starts_with_a_summary_is_restored_behind_it(tmp_path, client):
    session = chat(client)
    session.compact("what came before")
    for turn in range(12):
        session.prompt(f"step {turn}")
        session.run(f"make {turn}", f"built part {turn}\n" * 300)
        session.say(f"made {turn}")
    source = session.save(tmp_path, EARLIER)
    assert said(export(export(source, budget=1_000).path, budget=ROOMY).path) == said(export(source, budget=ROOMY).path)


def test_what_the_client_has_compacted_since_stays_compacted(source):
    path = Path(export(source, to="codex", budget=2_000).path)
    with path.open("a") as file:
        print(json.dumps({"type": "compacted", "payload": {"message": "all is done"}}), file=file)
    again = export(path, budget=ROOMY)
    assert "RESTORED" not in codes(again) and again.context.tokens_after < 2_000


@pytest.mark.parametrize("budget", [1_200, ROOMY])
@pytest.mark.parametrize("action", ["EVICT", "EXTERNALIZE"])
def test_what_a_plan_removed_stays_out_and_recallable(tmp_path, action, budget):
    session = chat("claude")
    session.run("cat .env", secret := "PASSWORD=hunter2\n" * 50)
    for turn in range(30):
        session.prompt(f"step {turn}")
        session.run(f"make {turn}", f"built part {turn}\n" * 100)
    source = session.save(tmp_path, EARLIER)
    unit = unit_with(source, "PASSWORD")
    first = export(source, plan=plan_for(source, {unit.id: action}), budget=budget)
    second = export(first.path, budget=ROOMY)
    Store().forget(first.session_id)
    history = "\n".join(texts(read_session(second.path)))
    assert "hunter2" not in history and "built part 0\n" * 100 in history
    assert Store().recall(unit.recovery_ref["artifactId"]) == secret
    assert (secret in everything_recallable(second.path)) == (action == "EXTERNALIZE")


def test_the_recovery_ref_of_a_unit_that_the_ladder_dropped_recalls_it(source):
    units = session_snapshot(session := read_session(source)).units
    kept = texts(read_session(export(source, budget=1_500, plan=plan_for(source, {})).path))
    results = [entry for entry in session.entries if entry.kind is Kind.RESULT and session.read(entry) not in kept]
    assert len(results) > 5
    for entry in results:
        (unit,) = (unit for unit in units if unit.id.endswith(f"_{entry.number:06}"))
        assert Store().recall(unit.recovery_ref["artifactId"]) == session.read(entry)


def test_the_inventory_is_that_of_the_file_and_a_plan_for_it_applies(source):
    first = export(source, budget=20_000)
    cut, reply = unit_with(first.path, OWN_TEXT, "result"), unit_with(first.path, "", "reply")
    plan = plan_for(first.path, {cut.id: "KEEP", reply.id: "EVICT"})
    second = export(first.path, plan=plan, budget=ROOMY)
    history = texts(read_session(second.path))
    assert "RESTORED" in codes(second) and "PIN_NOT_KEPT" not in codes(second)
    assert sum(text.startswith(cut.preview) for text in history) == 1
    assert not any(text.startswith(reply.preview) for text in history)
    Store().forget(first.session_id)
    assert plan_for(first.path, {cut.id: "KEEP", reply.id: "EVICT"}) == plan


def test_classic_restores_nothing(source):
    first = export(source, budget=3_000)
    assert said(export(first.path, policy="classic", budget=ROOMY).path) == said(first.path)


@pytest.mark.parametrize(
    ("fate", "code"),
    [("forgotten", "EARLIER_STORE_GONE"), ("never stored", "NOT_RESTORED"), ("damaged", "NOT_RESTORED")],
)
def test_with_no_store_an_export_is_used_as_it_is_with_a_finding(source, fate, code):
    first = export(source, budget=3_000, store=fate != "never stored")
    if fate == "forgotten":
        Store().forget(first.session_id)
    for text in Store().folder.glob("*/*.zst") if fate == "damaged" else ():
        text.write_bytes(b"damaged")
    assert code in codes(inspect_session(read_session(first.path)).report)
    second = export(first.path, budget=ROOMY)
    assert said(second.path) == said(first.path) and codes(second).count(code) == 1
    if fate == "forgotten":
        assert code in codes(inspect_session(read_session(second.path)).report)


def test_what_was_previewed_is_exported_even_if_the_store_is_forgotten_meanwhile(source):
    first = export(source, budget=3_000)
    inspection = inspect_session(read_session(first.path), Options(budget=9_000))
    Store().forget(first.session_id)
    recallable = everything_recallable(export_session(inspection).path)
    assert all(text in recallable for text in texts(read_session(source), Kind.RESULT))


def test_an_export_of_the_first_release_passes_its_texts_on(home):
    path = released_export(home)
    before, second = everything_recallable(path), export(path, budget=ROOMY)
    Store().forget(read_session(path).id)
    assert "NOT_RESTORED" in codes(second) and second.title.count("(from") == 1
    assert set(before.splitlines()) <= set(everything_recallable(second.path).splitlines())


@pytest.mark.parametrize("budget", [600, ROOMY])
def test_a_side_file_is_recallable_after_the_client_has_swept_it(tmp_path, budget):
    session = chat("claude")
    (side := tmp_path / session.id / "tool-results" / "b1.txt").parent.mkdir(parents=True)
    side.write_text(whole := "".join(f"row {number}\n" for number in range(9_000)))
    preview = f"<persisted-output>\nOutput too large (79KB). Full output saved to: {side}\n\n{whole[:2000]}"
    session.run("make rows", f"{preview}\n</persisted-output>")
    session.prompt("go on")
    first = export(session.save(tmp_path, EARLIER), budget=budget)
    shutil.rmtree(side.parent)
    second = export(first.path, budget=ROOMY)
    assert whole in everything_recallable(first.path) and whole in everything_recallable(second.path)
    assert any(preview in text for text in texts(read_session(second.path))) and second.context.tokens_after < 5_000


def test_a_restored_patch_is_still_an_edit_in_the_next_note(tmp_path):
    first = export(story("codex").save(tmp_path, EARLIER), to="claude", budget=1_500)
    note = inspect_session(read_session(first.path), Options(to="codex", budget=30_000)).report.hand_over
    assert "dispatch/store.py" in note and "dispatch/retry.py" in note
