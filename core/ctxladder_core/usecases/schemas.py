"""JSON Schemas, generated from the models. `python -m ctxladder_core.usecases.schemas FOLDER` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

from ctxladder_core.protocols.capsule import LIST_ITEMS, Capsule
from ctxladder_core.protocols.inventory import Inventory
from ctxladder_core.protocols.plan import CompactionPlan
from ctxladder_core.protocols.request import GateRequest
from ctxladder_core.usecases.report import Report


def json_schemas() -> dict[str, dict[str, Any]]:
    """Each schema by name. A schema cannot say everything: byte bounds, hashes and secrets need the parsers."""
    schemas = {
        "report": Report.model_json_schema(mode="serialization"),
        "plan": CompactionPlan.model_json_schema(),
        "inventory": Inventory.model_json_schema(),
        "gate-request": GateRequest.model_json_schema(),
        "capsule": Capsule.model_json_schema(),
    }
    for name, most in LIST_ITEMS.items():
        schemas["capsule"]["properties"][name]["maxItems"] = most
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {name: dialect | schema for name, schema in schemas.items()}


if __name__ == "__main__":
    for name, schema in json_schemas().items():
        Path(sys.argv[1], f"{name}.schema.json").write_text(json.dumps(schema, indent=1) + "\n", "utf-8")
