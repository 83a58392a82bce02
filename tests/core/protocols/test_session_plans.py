"""A session's own inventory, and what applying a plan to it does."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxladder_core import Kind, Options, Store, inspect_session, read_session, session_snapshot
from ctxladder_core.conversation.entry import OWN_HAND_OVER
from ctxladder_core.protocols.authorization import mark, plan_of_marks
from ctxladder_core.protocols.plan import Action
from ctxladder_demo.story import TASK, TURNS, tell
from tests.support.api_rules import check_file
from tests.support.histories import random_session
from tests.support.sessions import CLIENTS, EARLIER, export, load, story, texts, write_json


class Desk:
    """What an outside planner does, through the commands alone."""

    def __init__(self, cli, folder, client):
        self.cli, self.folder, self.session = cli, folder, story(client)
        self.source, self.out = self.session.save(folder, EARLIER), folder / "out.jsonl"
        self.snapshot = cli("inventory", self.source, "--json").json
        self.units = self.snapshot["units"]
        self.log = next(unit for unit in self.units if unit["tokens"] > 5000)

    def export(self, decisions, *flags):
        listed = [
            {"unitId": unit["id"], "importance": "low", "reason": "why not", **fields} for unit, fields in decisions
        ]
        plan = {
            "schemaVersion": 1,
            "planId": "plan_1",
            "inventory": self.snapshot["inventory"],
            "decisions": listed,
        }
        path = write_json(self.folder / "plan.json", plan)
        return self.cli("export", self.source, "--plan", path, "--out", self.out, "--json", "--budget", "1m", *flags)

    def changed(self):
        before = texts(read_session(self.source))
        return [
            text for text in texts(read_session(self.out)) if text not in before and not text.startswith(OWN_HAND_OVER)
        ]


@pytest.fixture(params=CLIENTS)
def desk(request, cli, tmp_path):
    return Desk(cli, tmp_path, request.param)


def test_the_rules_that_derive_units(desk):
    prompts = [unit for unit in desk.units if unit["authority"] == "USER"]
    assert [unit["preview"] for unit in prompts] == [prompt for prompt, _, _ in TURNS]
    assert prompts[0]["kind"] == "USER_REQUIREMENT"
    protected = {unit["protectedReasons"][0]: unit for unit in desk.units if unit["protectedReasons"]}
    assert protected["LATEST_USER_TURN"] == prompts[-1] and "mypy" in protected["UNRESOLVED_ERROR"]["label"]
    assert sum(unit["kind"] == "ERROR" for unit in desk.units) == len(protected) == 2, "the other error was resolved"
    call = desk.units[desk.units.index(desk.log) - 1]
    assert desk.log["dependencies"] == [{"unitId": call["id"], "relation": "depends_on"}]
    assert (desk.log["authority"], desk.log["recoverability"]) == ("EVIDENCE", "artifact")


def test_units_keep_their_ids_as_the_session_grows_and_the_old_plan_is_stale(desk):
    tell(desk.session, slice(1))
    grown = desk.cli("inventory", desk.session.save(desk.folder, EARLIER), "--json").json["units"]
    identities = [[(unit["id"], unit["contentDigest"]) for unit in units] for units in (desk.units, grown)]
    assert identities[1][: len(desk.units)] == identities[0]
    result = desk.export([])
    assert (result.status, result.code, desk.out.exists()) == (1, "STALE_INVENTORY", False)


@pytest.mark.parametrize("target", [1, 12, 60, 900])
def test_compress_stays_within_its_target(desk, target):
    assert desk.export([(desk.log, {"action": "COMPRESS", "targetTokens": target})]).status == 0
    (excerpt,) = desk.changed()
    after = desk.cli("inventory", desk.out, "--json").json["units"][desk.units.index(desk.log)]
    assert excerpt.startswith(after["preview"]) and target * 0.5 < after["tokens"] <= max(target, 7)
    assert Store().recall(desk.log["recoveryRef"]["artifactId"]).startswith(desk.log["preview"])


def test_externalize_leaves_a_placeholder_that_recalls_the_unit(desk):
    desk.export([(desk.log, {"action": "EXTERNALIZE"})])
    (placeholder,) = desk.changed()
    assert f"ctxladder recall {desk.log['recoveryRef']['artifactId']}" in placeholder


def test_evict_leaves_the_least_that_keeps_the_pair(desk):
    call = desk.units[desk.units.index(desk.log) - 1]
    desk.export([(desk.log, {"action": "EVICT"})])
    assert desk.changed() == ["[evicted]"]
    desk.out.unlink()
    desk.export([(desk.log, {"action": "EVICT"}), (call, {"action": "EVICT"})])
    *units, note = desk.cli("inventory", desk.out, "--json").json["units"]
    assert desk.changed() == [] and len(units) == len(desk.units) - 2 and note["preview"].startswith(OWN_HAND_OVER)


def test_a_promotion_does_nothing(desk):
    assert desk.export([(desk.log, {"action": "PROMOTE_PROPOSAL"})]).json["context"]["kind"] == "ready"
    assert desk.changed() == []


@pytest.mark.parametrize("policy", ["classic", "careful"])
def test_the_ladder_does_the_rest_around_a_pin(desk, policy):
    result = desk.export([(desk.log, {"action": "KEEP"})], "--budget", "45k", "--policy", policy)
    assert result.json["context"]["tokensAfter"] <= 45_000
    assert desk.log["contentDigest"] in desk.cli("inventory", desk.out, "--json").out


def test_pins_that_exceed_the_budget_are_named(desk):
    result = desk.export([(desk.log, {"action": "KEEP"})], "--budget", "3k")
    assert (result.status, result.code) == (1, "UNFITTABLE") and desk.log["id"] in result.json["error"]["message"]


def test_a_rejected_plan_writes_nothing(desk, home):
    latest = next(unit for unit in desk.units if unit["protectedReasons"])
    result = desk.export([(desk.log, {"action": "EVICT"}), (latest, {"action": "EVICT"})])
    assert (result.status, result.code) == (1, "PLAN_REJECTED")
    assert not desk.out.exists() and list(home.iterdir()) == []


def test_no_store_is_refused_beside_a_plan_that_counts_on_it(desk):
    assert desk.export([(desk.log, {"action": "EVICT"})], "--no-store").code == "STORE_REQUIRED"
    assert desk.export([(desk.units[0], {"action": "KEEP"})], "--no-store").status == 0
    assert TASK in texts(read_session(desk.out), Kind.PROMPT)


@given(
    seed=st.integers(0, 10**6),
    random=st.randoms(use_true_random=False),
    to=st.sampled_from(CLIENTS),
    policy=st.sampled_from(["classic", "careful"]),
)
def test_any_authorized_plan_gives_a_valid_session_with_its_pins(tmp_path_factory, seed, random, to, policy):
    conversation = load(random_session(seed), tmp_path_factory.mktemp("case"))
    snapshot = session_snapshot(conversation)
    free = [unit for unit in snapshot.units if not unit.protected_reasons and unit.recovery_ref]
    marks = [mark(unit, random.choice(list(Action))) for unit in free if random.random() < 0.4]
    sizes = {unit.id: unit.tokens for unit in free}
    marks = [each for each in marks if (each.target_tokens or 0) < sizes[each.unit_id]]
    options = {
        "to": to,
        "policy": policy,
        "plan": plan_of_marks(marks, snapshot),
        "budget": snapshot.total_tokens // 2 + 1,
    }
    inspection = inspect_session(conversation, Options(**options, reconciled=True))
    # A session that ends at a summary has no latest prompt, so a plan may evict all of it.
    if inspection.report.export.code not in ("UNFITTABLE", "NOTHING_TO_EXPORT"):
        check_file(to, Path(export(conversation.path, **options).path))
        pins = {int(each.unit_id[-6:]) for each in marks if each.action is Action.KEEP}
        pins &= {entry.number for entry in inspection.context.unshrunk}
        assert pins <= {entry.number for entry in inspection.context.history if not entry.stands_for}


@pytest.mark.parametrize("action", ["EVICT", "EXTERNALIZE"])
@pytest.mark.parametrize("budget", ["20k", "5k", "2k"])
def test_what_a_plan_removed_never_comes_back_as_a_key_line(cli, tmp_path, action, budget):
    desk = Desk(cli, tmp_path, "claude")
    desk.session.run("cat UNWANTED_COMMAND " + "x" * 400, "Error: UNWANTED_LINE\n" + "more of it\n" * 99)
    tell(desk.session, slice(2, 3))
    desk.snapshot = cli("inventory", desk.session.save(tmp_path, EARLIER), "--json").json
    unwanted = [(unit, {"action": action}) for unit in desk.snapshot["units"] if "UNWANTED" in unit["preview"]]
    assert len(unwanted) == 2 and desk.export(unwanted, "--budget", budget).status == 0
    assert "UNWANTED" not in desk.out.read_text()


def test_decisions_follow_their_prompts_when_ciphertext_is_stripped(cli, tmp_path):
    desk = Desk(cli, tmp_path, "codex")
    desk.session.compact("A summary.")
    desk.session.prompt("Go on.")
    desk.snapshot = cli("inventory", desk.session.save(tmp_path, EARLIER), "--json").json
    first, second, *_, sealed, _ = desk.snapshot["units"]
    decisions = [(first, {"action": "KEEP"}), (sealed, {"action": "KEEP"}), (second, {"action": "EVICT"})]
    result = desk.export(decisions, "--to", "claude", "--policy", "classic", "--budget", "900")
    assert texts(read_session(desk.out), Kind.PROMPT) == [TASK, "Go on."]
    assert TURNS[1][0] not in desk.out.read_text()
    assert [found["message"].split()[0] for found in result.json["findings"] if found["code"] == "PIN_NOT_KEPT"] == [
        sealed["id"]
    ]


def test_success_in_another_folder_does_not_resolve_an_error(tmp_path):
    session = story("codex", slice(1))
    for folder, failed in (("api", True), ("web", False)):
        session.finish(session.call("exec_command", cmd="npm test", workdir=folder), "output", failed)
    assert session_snapshot(load(session, tmp_path)).units[-3].protected_reasons == ("UNRESOLVED_ERROR",)
