"""The files of the protocols: reading them, writing a plan, and their schemas. Every error names its file.

`python -m ctxladder_core.usecases.protocol_files FOLDER` writes the schemas.
"""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import new_file, read_document, reporting_reads
from ctxladder_core.base.machine import Machine
from ctxladder_core.protocols.authorization import ValidatedPlan, check_plan
from ctxladder_core.protocols.capsule import (
    LIST_ITEMS,
    Capsule,
    GateRequest,
    evaluate_gate,
    parse_gate_request,
    verify_capsule,
)
from ctxladder_core.protocols.inventory import Inventory, Snapshot, parse_units, take_snapshot
from ctxladder_core.protocols.plan import CompactionPlan, parse_plan
from ctxladder_core.usecases.inspect import Report, session_snapshot
from ctxladder_core.usecases.project import locate_session
from ctxladder_core.usecases.sessions import read_session


def read_gate_request(path: Path) -> GateRequest:
    """Read a request, and refuse it now if the gate would."""
    request = read_document(path, parse_gate_request)
    with reporting_reads(path):
        evaluate_gate(request)
    return request


def read_inventory(path: Path) -> Inventory | Snapshot:
    return read_document(path, parse_units)


def read_plan_text(path: Path) -> bytes:
    """A plan, unparsed: its review shows which stage fails."""
    return read_document(path, bytes)


def check_plan_file(
    path: Path, inventory: str, leaf: str | None, required_reduction: int, machine: Machine
) -> ValidatedPlan:
    """Parse a plan, and authorize it against a session or an inventory file."""
    plan = read_document(path, parse_plan)
    snapshot = read_snapshot(inventory, leaf, machine)
    with reporting_reads(path):
        return check_plan(plan, snapshot, required_reduction)


def verify_capsule_file(path: Path) -> Capsule:
    return read_document(path, verify_capsule)


def read_snapshot(name: str, leaf: str | None, machine: Machine) -> Snapshot:
    """The snapshot of a session or, if `name` is none, of an inventory file."""
    path = locate_session(name, machine=machine)
    try:
        return session_snapshot(read_session(path, leaf=leaf, machine=machine), machine=machine)
    except InputError as error:
        if error.code not in ("UNRECOGNISED", "EMPTY") and not path.is_fifo():
            raise
    return take_snapshot(read_inventory(path))


def write_plan(plan: CompactionPlan, path: Path) -> None:
    """Save a plan. It may take the place of another for the same session, and of nothing else."""
    try:
        old = read_document(path, parse_plan).inventory.id if path.is_file() else ""
    except InputError:
        old = ""
    replaces_a_plan = old.rpartition("_")[0] == plan.inventory.id.rpartition("_")[0]
    with new_file(path, overwrite=replaces_a_plan) as file:
        file.write(json.dumps(plan.to_json(), indent=2).encode() + b"\n")


def json_schemas() -> dict[str, dict[str, Any]]:
    """Each schema by name. A schema cannot say everything: byte bounds, hashes and secrets need the parsers."""
    schemas = {
        "report": _report_schema(),
        "plan": CompactionPlan.model_json_schema(),
        "inventory": Inventory.model_json_schema(),
        "gate-request": GateRequest.model_json_schema(),
        "capsule": Capsule.model_json_schema(),
    }
    for name, most in LIST_ITEMS.items():
        schemas["capsule"]["properties"][name]["maxItems"] = most
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {name: dialect | schema for name, schema in schemas.items()}


def _report_schema() -> dict[str, Any]:
    """A report holds a capsule, whose schema is pydantic's."""
    capsule = Capsule.model_json_schema(mode="serialization")
    shared = capsule.pop("$defs")
    definitions = shared | msgspec.json.schema(Report, schema_hook=lambda _: capsule)["$defs"]
    report = definitions.pop("Report")
    schema: dict[str, Any] = json.loads(json.dumps({"$defs": definitions} | report))
    return schema


if __name__ == "__main__":
    for name, schema in json_schemas().items():
        Path(sys.argv[1], f"{name}.schema.json").write_text(json.dumps(schema, indent=1) + "\n", "utf-8")
