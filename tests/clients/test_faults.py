"""What the real clients send on resuming a default export of each input in `fixtures/faults`."""

import json

import pytest

from ctxladder_core import Options, export_session, inspect_session, read_session
from tests.clients.conftest import MARKER
from tests.support.faults import FAULTY, OTHER_BRANCH
from tests.support.sessions import CLIENTS, export

pytestmark = pytest.mark.clients


@pytest.mark.parametrize("to", CLIENTS)
@pytest.mark.parametrize(
    ("name", "held", "absent"),
    [
        ("advisor-usage", "It holds.", "gAAAA"),
        ("ciphertext-refused", "The hives are numbered one to nine.", "gAAAA"),
        ("error-as-summary", "Use metric units throughout.", "authentication_error"),
        ("spliced-records", "Use cedar, never pine.", "aiTitle"),
        ("stale-branch", "Where were we?", OTHER_BRANCH[0]),
        ("undiagnosed-refusal", "Find a calendar tool.", "fern moss"),
    ],
)
def test_the_request_has_the_work_and_not_the_fault(clients, tmp_path, name, held, absent, to):
    sent = clients.resume(export(FAULTY[name], to=to, cwd=str(tmp_path)))
    assert held in sent and absent not in sent


def test_no_input_is_too_long_and_the_call_keeps_its_result(clients, tmp_path):
    (request,) = clients.run_headless(export(FAULTY["oversized-arguments"], cwd=str(tmp_path)), MARKER)
    call, result = (item for item in request["input"] if item.get("call_id") == "call_b")
    assert len(json.dumps(call)) < 1_048_576 and 'text("hi");' in call["input"]
    assert result["output"] == "hi"


def test_the_other_branch_resumes(clients, tmp_path):
    records = map(json.loads, FAULTY["stale-branch"].read_text().splitlines())
    leaf = next(record["uuid"] for record in records if OTHER_BRANCH[-1] in json.dumps(record))
    inspection = inspect_session(read_session(FAULTY["stale-branch"], leaf=leaf), Options(cwd=str(tmp_path)))
    sent = clients.resume(export_session(inspection))
    assert all(reply in sent for reply in OTHER_BRANCH) and "Where were we?" not in sent
