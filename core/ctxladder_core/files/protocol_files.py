"""Reads the files of the protocols, and writes a plan. Every error names its file."""

import json
from pathlib import Path

from ctxladder_core.errors import InputError
from ctxladder_core.files.atomic import new_file
from ctxladder_core.files.locating import locate_session
from ctxladder_core.files.opening import naming, read_document
from ctxladder_core.files.session_file import read_session
from ctxladder_core.gate.decision import evaluate_gate
from ctxladder_core.gate.request import GateRequest, parse_gate_request
from ctxladder_core.inspection import session_snapshot
from ctxladder_core.planning.inventory import Inventory, Snapshot, parse_inventory, take_snapshot
from ctxladder_core.planning.plan import CompactionPlan, parse_plan


def read_gate_request(path: Path) -> GateRequest:
    """Read a request, and refuse it now if the gate would."""
    request = read_document(path, parse_gate_request)
    with naming(path):
        evaluate_gate(request)
    return request


def read_inventory(path: Path) -> Inventory:
    return read_document(path, parse_inventory)


def read_plan_text(path: Path) -> bytes:
    """A plan, unparsed: its review shows which stage fails."""
    return read_document(path, bytes)


def read_snapshot(name: str) -> Snapshot:
    """The snapshot of a session or, if `name` is none, of an inventory file."""
    path = locate_session(name)
    try:
        if path.is_file():
            return session_snapshot(read_session(path))
    except InputError as error:
        if error.code not in ("UNRECOGNISED", "EMPTY"):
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
