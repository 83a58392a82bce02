"""The public API, the schemas and the manual stay true."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest

import ctxladder_core
from ctxladder_demo.scenarios import SCENARIOS
from tests.support.sessions import EARLIER, FIXTURES, ROOT, story, vectors

MANUAL = (ROOT / "docs/library.md").read_text("utf-8")
SCHEMAS = ctxladder_core.json_schemas()


def test_the_manual_s_example_runs_without_a_user_interface(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    script = example + "assert not {'textual', 'rich', 'ctxladder_tui'} & sys.modules.keys()"
    command = [sys.executable, "-c", script, story("claude").save(tmp_path, EARLIER), tmp_path / "out.jsonl"]
    assert "codex resume" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_public_api_is_what_the_manual_lists():
    listed = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*", MANUAL.partition("\n## ")[0], re.MULTILINE))))
    assert listed == set(ctxladder_core.__all__)


@pytest.mark.parametrize("name", SCHEMAS)
def test_the_published_schema_is_the_generated_one(name):
    assert json.loads((ROOT / f"docs/schemas/{name}.schema.json").read_bytes()) == SCHEMAS[name]


def test_real_documents_pass_their_schemas_and_a_bad_plan_does_not(cli):
    case = vectors("gate")[0]
    documents = [("gate-request", case["request"]), ("capsule", case["expect"]["capsule"])]
    documents += [("report", cli("demo", name, "--json").json) for name in list(SCENARIOS)[::4]]
    documents += [("plan", json.loads(path.read_bytes())) for path in FIXTURES.glob("plans/valid/*")]
    documents.append(("inventory", json.loads((FIXTURES / "plans/inventory.json").read_bytes())))
    for name, document in documents:
        jsonschema.validate(document, SCHEMAS[name])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            json.loads((FIXTURES / "plans/invalid/schema-violation.json").read_bytes()), SCHEMAS["plan"]
        )
