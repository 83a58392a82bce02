"""Credentials in generated forms never reach a capsule that we derive, and old capsules still verify."""

import hashlib
import json
import string

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxladder_core import InputError, evaluate_gate, parse_gate_request, verify_capsule
from ctxladder_core.protocols.capsule_secrets import find_secret, mask_secrets
from tests.support.sessions import FIXTURES, chat, inspect

RELEASE = FIXTURES / "released/1fa3856"
VALUE = "Zx81Qm4fKp2Lw"
LONG = VALUE * 70
FORMS = [
    f'export AWS_SESSION_TOKEN="{LONG}"',
    f'{{"SessionToken": "{LONG}"}}',
    f'os.environ["DB_PASSWORD"] = "{VALUE}"',
    f'os.environ.setdefault("DB_PASSWORD", "{VALUE}")',
    f'api_key: str = "{VALUE}"',
    f'SECRET_KEY = b"{VALUE}"',
    f"Server=db;Uid=sa;Pwd={VALUE};",
    "postgres://app:Zx81/Qm4fKp2Lw@db.example.test/app",
    f"Authorization: {VALUE}",
    f"Authorization: Negotiate {VALUE}",
    f'Authorization: OAuth realm="shop", signature="{VALUE}"',
    f"password：{VALUE}",
    f"password\u00a0: {VALUE}",
    f"password:\n  {VALUE}",
    f"the password is {VALUE}",
    f'login --password "Tr0ub {VALUE}"',
    f"password: correct horse {VALUE}",
    f"az login --client-secret {VALUE}",
    f"sshpass -p {VALUE} ssh db",
    f"docker login -u ci -p {VALUE}",
    f"curl -u 123456:{VALUE} example.test",
    f"CREATE USER app WITH PASSWORD '{VALUE}';",
    f"<password>{VALUE}</password>",
    f"aws configure set aws_secret_access_key {VALUE}",
    f"git clone https://{VALUE}@example.test/shop",
    f"STRIPE_KEY: {VALUE}",
    f"密码：{VALUE}",
    f"令牌eyJhbGciOiJIUzI1NiJ9.{VALUE}.c2ln",
    f"请用Bearer {VALUE}",
]


@pytest.mark.parametrize("form", FORMS, ids=lambda form: ascii(form[:30]))
def test_a_form_is_masked_in_a_session_and_refused_in_a_request(tmp_path, form):
    session = chat("claude")
    session.prompt(f"Use this: {form}\nand go on.")
    session.say("Done.")
    capsule = inspect(session, tmp_path, threshold=0.01).report.capsule.model_dump_json()
    assert "Qm4fKp2Lw" not in capsule and "[masked]" in capsule
    request = json.loads((RELEASE / "request.json").read_bytes()) | {"contextSummary": form}
    with pytest.raises(InputError, match="looks like"):
        evaluate_gate(parse_gate_request(json.dumps(request)))


@pytest.mark.parametrize("form", [f"password：{VALUE}", f"Authorization: {VALUE}", f"Pwd={VALUE};"])
def test_a_capsule_that_an_earlier_release_could_write_still_verifies(form):
    fields = json.loads((RELEASE / "capsule.json").read_bytes()) | {"contextSummary": form}
    del fields["capsuleHash"]
    fields["capsuleHash"] = hashlib.sha256(rfc8785.dumps(fields)).hexdigest()
    assert verify_capsule(json.dumps(fields)).context_summary == form


@settings(max_examples=400)
@given(
    before=st.sampled_from(["", "export ", "请用", "  - ", "const ", "x=1;"]),
    name=st.sampled_from(["password", "DB_PASSWORD", "apiKey", "githubToken", "client-secret", "SECRET_KEY", "Pwd"]),
    wrapped=st.sampled_from(["{}", '"{}"', "'{}'", 'env["{}"]', '\\"{}\\"', "**{}**", "`{}`"]),
    sign=st.sampled_from(["=", " = ", ": ", "\u00a0: ", "：", " := ", " => ", ":\n  ", ": |\n  ", ": str = "]),
    quoted=st.sampled_from(["{}", '"{}"', "'{}'", 'b"{}"', '"""{}"""', "`{}`", "“{}”", '"a b {}"', '\\"{}\\"', '"{}']),
    filler=st.text(string.ascii_letters + string.digits + "/+=_-!@#", max_size=30),
    repeats=st.sampled_from([1, 80]),
)
def test_no_assignment_keeps_its_value(before, name, wrapped, sign, quoted, filler, repeats):
    masked = mask_secrets(before + wrapped.format(name) + sign + quoted.format((VALUE + filler) * repeats))
    assert VALUE not in masked and find_secret(masked) is None


def test_a_private_key_in_an_assignment_goes_whole():
    key = f"-----BEGIN PRIVATE KEY-----\nfirst\n{VALUE}\n-----END PRIVATE KEY-----"
    assert VALUE not in mask_secrets(f'private_key = "{key}"')


@pytest.mark.parametrize("text", ["see http://localhost:8080/users/@me", "PWD=/home/dev/shop", "the token is expired"])
def test_ordinary_text_stays(text):
    assert mask_secrets(text) == text


def test_loose_forms_with_plain_words_refuse_no_request():
    assert find_secret("Authorization: pending review\npassword：see the vault") is None
