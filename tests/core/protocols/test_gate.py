import hashlib
import json
from copy import deepcopy

import pytest
import rfc8785

from ctxladder_core import InputError, Refusal, evaluate_gate, parse_gate_request, verify_capsule
from ctxladder_core.protocols.capsule_secrets import find_secret, mask_secrets
from tests.support.sessions import inspect, story, vectors, write_json

CASES = vectors("gate")
REQUEST, CAPSULE = CASES[0]["request"], CASES[0]["expect"]["capsule"]


def changed(document, path, value):
    """A copy with one field set, or left out if the value is `...`."""
    holder = copy = deepcopy(document)
    *parents, last = path.split(".")
    for step in parents:
        holder = holder[step]
    if value is ...:
        del holder[last]
    else:
        holder[last] = value
    return copy


def rehashed(capsule):
    fields = {name: value for name, value in capsule.items() if name != "capsuleHash"}
    return fields | {"capsuleHash": hashlib.sha256(rfc8785.dumps(fields)).hexdigest()}


def evaluate(request):
    return evaluate_gate(parse_gate_request(json.dumps(request)))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_vector(cli, tmp_path, case):
    result, expected = (
        cli("gate", write_json(tmp_path / "request.json", case["request"]), "--json"),
        case["expect"],
    )
    if "error" in expected:
        assert (result.status, result.code) == (2, expected["error"])
        return
    assert (result.status, result.json["decision"]["state"]) == (0, expected["state"])
    assert result.json["capsule"] == expected.get("capsule")
    assert result.json["replacementIntent"] == expected.get("replacementIntent")
    if "capsule" in expected:
        assert cli("capsule", "verify", write_json(tmp_path / "capsule.json", expected["capsule"])).status == 0


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("contextSummary", "All is done."),
        ("sourceEpoch", 4),
        ("prepareAtRatio", 0.5),
        ("taskRefs", []),
        ("pressure.utilizationRatio", 0.99),
    ],
)
def test_a_change_after_hashing_is_refused(cli, tmp_path, path, value):
    result = cli("capsule", "verify", write_json(tmp_path / "c.json", changed(CAPSULE, path, value)), "--json")
    assert (result.status, result.json["error"]["path"]) == (1, "$.capsuleHash")


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("schema", "chat_swarm.worker_auto_compact_capsule.v2"),
        ("transcript", "x"),
        ("pressure.extra", 1),
        ("summaryAuthority", "AUTHORITATIVE"),
        ("sourceEpoch", -1),
        ("sourceEpoch", True),
        ("prepareAtRatio", 0),
        ("pressure.precision", "EXACT"),
        ("pressure.utilizationRatio", "0.9"),
        ("claimCeiling", " "),
        ("checkpointHash", "sha256:" + "0" * 64),
        ("createdAt", "2026-12-01T10:59:59.999+01:00"),
        ("createdAt", "2026-12-01"),
        ("blockers", ["password=hunter2"]),
        *((name, ...) for name in CAPSULE if name != "capsuleHash"),
    ],
)
def test_a_fault_is_refused_even_under_a_correct_hash(path, value):
    with pytest.raises(Refusal) as refusal:
        verify_capsule(json.dumps(rehashed(changed(CAPSULE, path, value))))
    assert refusal.value.path.startswith("$." + path.split(".")[0])


@pytest.mark.parametrize(
    ("path", "make", "bound"),
    [
        *(
            (path, lambda size: "é" * (size // 2) + "x" * (size % 2), bound)
            for path, bound in {
                "worker.id": 256,
                "worker.swarmId": 256,
                "pressure.provenance": 2048,
                "roleInstructions": 8192,
                "contextSummary": 16384,
                "claimCeiling": 2048,
            }.items()
        ),
        *((path, lambda size: ["x" * size], 512) for path in ("taskRefs", "resultRefs", "evidenceRefs")),
        *((path, lambda size: ["x"] * size, 32) for path in ("taskRefs", "resultRefs", "evidenceRefs")),
        ("blockers", lambda size: ["x" * size], 2048),
        ("blockers", lambda size: ["x"] * size, 16),
        ("worker.checkpoint", lambda size: {"": "x" * (size - 7)}, 256 * 1024),
    ],
)
def test_each_bound_is_inclusive(path, make, bound):
    assert verify_capsule(evaluate(changed(REQUEST, path, make(bound))).capsule)
    with pytest.raises(InputError, match="bound"):
        evaluate(changed(REQUEST, path, make(bound + 1)))


def test_the_capsule_as_a_whole_is_bounded():
    large = REQUEST | {"blockers": ["x" * 2048] * 16, "contextSummary": "x"}
    fields = evaluate(large).capsule.to_json()
    del fields["capsuleHash"]
    room = 48 * 1024 - len(rfc8785.dumps(fields)) + 1
    assert evaluate(large | {"contextSummary": "x" * room}).capsule
    with pytest.raises(InputError, match="the capsule is 49,153 bytes"):
        evaluate(large | {"contextSummary": "x" * (room + 1)})


VALUE = "Zq7Lm2Xw9Rt4Yp6Vb8Nc1Kd3"
SECRETS = [
    *(
        prefix + VALUE
        for prefix in ("sk-ant-oat01-", "sk-", "ghp_", "github_pat_", "glpat-", "xoxb-", "AIza", "sk_live_")
    ),
    f"AKIA{VALUE.upper()}",
    f"eyJhbGciOiJIUzI1NiJ9.{VALUE}.c2ln",
    f"curl -H 'Authorization: Bearer {VALUE}'",
    f"Set-Cookie: session={VALUE}; Path=/",
    f"-----BEGIN RSA PRIVATE KEY-----\n{VALUE}\n-----END RSA PRIVATE KEY-----",
    f"postgres://app:{VALUE}@db/main",
    f"DB_PASSWORD={VALUE}",
    f'{{"api_key": "{VALUE}"}}',
    f"export AWS_SECRET_ACCESS_KEY={VALUE}",
    f"login --password {VALUE}",
    f"client_secret: {VALUE}",
    *(f"{name}={VALUE}" for name in ("SECRET_KEY_BASE", "DB_PASSWORD_PROD", "OPENAI_KEY")),
    f'{{\\"password\\": \\"{VALUE}\\"}}',
    f"**Password:** {VALUE}",
    f"['password'=>'{VALUE}']",
    f"curl -u admin:{VALUE} host",
    f"curl --cookie 'sid={VALUE}'",
    f"mysql -u root -p{VALUE}",
]


@pytest.mark.parametrize("secret", SECRETS)
def test_a_secret_is_refused_in_a_request_and_masked_in_a_session(tmp_path, secret):
    with pytest.raises(InputError, match="looks like") as refusal:
        evaluate(REQUEST | {"contextSummary": f"Use {secret} now."})
    assert VALUE not in refusal.value.message
    session = story("claude", slice(1))
    session.prompt(f"Use {secret} now.")
    session.run(secret, "denied", failed=True)
    capsule = inspect(session, tmp_path, threshold=0.01).report.capsule
    assert "[masked]" in capsule.context_summary and find_secret(mask_secrets(f"Use {secret} now.")) is None
    assert VALUE.lower() not in capsule.model_dump_json().lower()


@pytest.mark.parametrize(
    "text",
    [
        "commit " + "9f86d081" * 8,
        "the task-runner has a risk-assessment",
        "All tests pass: done.",
        "max_tokens=4096 and token_count=12000",
        "docker run -u 1000:1000 app; mkdir -p build",
        "if password == expected",
    ],
)
def test_ordinary_text_is_no_secret(text):
    assert find_secret(text) is None and mask_secrets(text) == text


def test_a_session_s_capsule_is_mechanical_and_within_bounds(tmp_path):
    session = story("claude")
    for _ in range(40):
        session.prompt('字"\n' * 9000)
        session.think("PRIVATE-THOUGHT")
        session.edit(f"src/{'d' * 600}/{session.tokens}.py", "a", "b")
        session.run(f"check {session.tokens}", "TOOL-OUTPUT", failed=True)
    report = inspect(session, tmp_path).report
    capsule = verify_capsule(report.capsule.model_dump_json())
    assert (capsule.swarm_id, capsule.worker_id, capsule.source_epoch) == ("claude", session.id, 0)
    assert capsule.role_instructions.startswith("Customers get some webhooks twice")
    assert len(capsule.result_refs) == 32 and len(capsule.blockers) == 16
    assert "TOOL-OUTPUT" not in repr(capsule) and "PRIVATE-THOUGHT" not in repr(capsule)
    assert report.replacement_intent.capsule_hash == capsule.capsule_hash
