"""JSON Schemas, generated from the models. `python -m ctxladder_core.usecases.schemas FOLDER` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from ctxladder_core.protocols.capsule import LIST_ITEMS, Capsule, GateRequest
from ctxladder_core.protocols.inventory import Inventory
from ctxladder_core.protocols.plan import CompactionPlan
from ctxladder_core.usecases.inspect import Report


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
