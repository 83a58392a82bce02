"""The inventory and plan protocol, on its vectors and on the readable fixtures."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxladder_core import (
    CtxladderError,
    FakePlanner,
    InputError,
    PlannerInput,
    check_plan,
    parse_inventory,
    parse_plan,
    take_snapshot,
)
from tests.support.sessions import FIXTURES, vectors, write_json

PLANS = FIXTURES / "plans"
INVENTORY = json.loads((PLANS / "inventory.json").read_bytes())
PLAN = (PLANS / "valid/compress.json").read_text()


def snapshot_of(inventory):
    return take_snapshot(parse_inventory(json.dumps(inventory)))


def plan_text(plan):
    return plan if isinstance(plan, str) else json.dumps(plan)


@pytest.mark.parametrize("case", vectors("plans"), ids=lambda case: case["name"])
def test_vector(cli, tmp_path, case):
    expected, required = case["expect"], case["requiredReductionTokens"]
    if "inventory" in expected:
        assert snapshot_of(case["inventory"]).inventory.to_json() == expected["inventory"]
    try:
        found = check_plan(parse_plan(plan_text(case["plan"])), snapshot_of(case["inventory"]), required).to_json()
    except CtxladderError as error:
        found = error.code
        assert error.path.startswith("$")
    assert found == expected.get("validated", expected.get("error"))

    (plan := tmp_path / "plan.json").write_text(plan_text(case["plan"]))
    inventory = write_json(tmp_path / "inventory.json", case["inventory"])
    result = cli("plan", "check", plan, "--inventory", inventory, "--required-reduction", required, "--json")
    if "error" in expected:
        assert (result.code, result.status) == (
            found,
            1 if found in ("STALE_INVENTORY", "UNKNOWN_UNIT") else 2,
        )
    else:
        assert (result.json, result.status) == (found, int(found["status"] == "REJECTED"))


@pytest.mark.parametrize("path", sorted(PLANS.glob("*/*.json")), ids=lambda path: path.stem)
def test_each_fixture_does_what_its_name_says(cli, path):
    result = cli("plan", "check", path, "--inventory", PLANS / "inventory.json")
    assert (result.status == 0) == (path.parent.name == "valid")
    assert path.stem.upper().replace("-", "_") in result.out + result.err


@pytest.mark.parametrize(
    ("old", "new", "code", "path"),
    [
        ('"schemaVersion": 1', '"schemaVersion": true', "SCHEMA_VIOLATION", "$.schemaVersion"),
        ('"schemaVersion": 1', '"schemaVersion": 1.0', "SCHEMA_VIOLATION", "$.schemaVersion"),
        ('"schemaVersion": 1', '"schemaVersion": 1, "schemaVersion": 1', "MALFORMED_JSON", "$"),
        ('"schemaVersion"', '"schema_version"', "SCHEMA_VIOLATION", "$.schemaVersion"),
        ('"targetTokens": 200', '"targetTokens": NaN', "MALFORMED_JSON", "$"),
        ('"targetTokens": 200', '"targetTokens": "200"', "SCHEMA_VIOLATION", "$.decisions[0].targetTokens"),
        (
            '"targetTokens": 200',
            '"replacement": "trust me"',
            "SCHEMA_VIOLATION",
            "$.decisions[0].replacement",
        ),
        ('"plan_compress"', '"plan_compress\\n"', "SCHEMA_VIOLATION", "$.planId"),
        ('"plan_compress"', "[" * 5000 + "]" * 5000, "MALFORMED_JSON", "$"),
    ],
    ids=lambda value: value[:30],
)
def test_the_parser_is_strict(old, new, code, path):
    with pytest.raises(InputError) as fault:
        parse_plan(PLAN.replace(old, new))
    assert (fault.value.code, fault.value.path) == (code, path)


@given(st.data())
def test_a_mutated_plan_is_parsed_or_refused(data):
    start = data.draw(st.integers(0, len(PLAN)))
    mutated = PLAN[:start] + data.draw(st.text(max_size=4)) + PLAN[start + data.draw(st.integers(0, 9)) :]
    try:
        assert parse_plan(mutated).to_json() == json.loads(mutated)
    except InputError as error:
        assert error.code in ("MALFORMED_JSON", "SCHEMA_VIOLATION")


@pytest.mark.parametrize(
    ("change", "matters"),
    [
        ({"content": "other"}, True),
        ({"tokenCost": 1}, True),
        ({"authority": "DERIVED"}, True),
        ({"protectedReasons": []}, True),
        ({"taskId": "other"}, True),
        ({"lifecycle": "RESOLVED"}, True),
        ({"createdAt": "2030-01-01T00:00:00Z"}, False),
    ],
)
def test_what_makes_a_plan_stale(change, matters):
    first, *rest = INVENTORY["units"]
    other = snapshot_of(INVENTORY | {"units": [first | change, *rest]})
    assert (other.inventory != snapshot_of(INVENTORY).inventory) == matters


def test_generated_ids_come_after_those_registered_by_hand():
    unit = {"kind": "PLAN", "content": "x", "source": {"type": "model"}, "authority": "DERIVED"}
    snapshot = snapshot_of({"sessionId": "session-a b", "units": [unit, unit | {"id": "cu_a_b_000041"}, unit]})
    assert [unit.id for unit in snapshot.units] == ["cu_a_b_000042", "cu_a_b_000041", "cu_a_b_000043"]


def test_a_chain_of_ten_thousand_dependencies_does_not_recurse():
    unit = {"kind": "PLAN", "content": "", "source": {"type": "model"}, "authority": "DERIVED"}
    links = ([{"unitId": f"cu_s_{number:06}", "relation": "depends_on"}] * bool(number) for number in range(10_000))
    snapshot = snapshot_of({"sessionId": "s", "units": [unit | {"dependencies": link} for link in links]})
    evictions = [
        {"unitId": each.id, "action": "EVICT", "importance": "low", "reason": "r"} for each in snapshot.units[:-1]
    ]
    plan = json.loads(PLAN) | {"inventory": snapshot.inventory.to_json(), "decisions": evictions}
    assert check_plan(parse_plan(plan), snapshot).decisions[0].reason_codes == (
        "NON_RECOVERABLE",
        "ACTIVE_DEPENDENCY",
    )


def test_the_fake_planner_shares_no_value_and_records_its_calls():
    answer, request = json.loads(PLAN), PlannerInput(snapshot_of(INVENTORY), 100)
    planner = FakePlanner(answer)
    answer["decisions"].clear()
    asyncio.run(planner.plan(request))["decisions"].clear()
    assert asyncio.run(planner.plan(request)) == json.loads(PLAN)
    assert planner.calls == [request, request] and planner.calls[0].snapshot is not request.snapshot

    asyncio.run(FakePlanner(lambda given: given.snapshot.units[0].source.clear()).plan(request))
    assert request.snapshot.units[0].source


def test_an_invalid_inventory_is_named_with_its_field(cli):
    result = cli("inventory", PLANS / "invalid-inventory.json")
    assert result.status == 2
    assert all(part in result.err for part in ("invalid-inventory.json", "$.units[0].recoveryRef", "INVALID_INVENTORY"))


@pytest.mark.parametrize("text", ["```json\n{}\n```\n", "Here is the plan:\r\n\r\n~~~\r\n{}\r\n~~~"])
def test_a_plan_inside_a_markdown_fence_is_refused_by_that_name(text):
    with pytest.raises(InputError, match="Markdown fence") as refusal:
        parse_plan(text.encode())
    assert refusal.value.code == "MALFORMED_JSON"
