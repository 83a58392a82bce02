"""A secret stays with whoever has already seen it."""

import json
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxladder_core import Kind, Options, Store, export_session, inspect_session, read_session
from ctxladder_core.base.masks import KnownSecrets, detected, mask_of, unmasked, with_masks
from ctxladder_core.conversation.entry import sender_of, statement, without_statement
from ctxladder_core.usecases import texts as scanning
from ctxladder_demo.recorders import ClaudeRecorder
from ctxladder_demo.story import tell
from tests.support.exports import codes, continued, fork, plan_for, references, unit_with
from tests.support.sessions import CLIENTS, EARLIER, RECORDERS, chat, export, texts

pytestmark = pytest.mark.slow

TOKEN = "ghp_" + "R7kQ2mZx9LwB4tNc8VdH1sYe6PjA3uGf5KoT"
OTHER = "ghp_" + "b3Xn8WqE5rTy1UiO7pAs4DfG9hJk2LzC6vBm"
PASSWORD = "vK9x2mQp7Lw4"
KEY_LINES = [
    f"MIIE{number:02}vQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7x{number:02}Tq9Zk1f" for number in range(25)
]
KEY = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", *KEY_LINES, "-----END " + "PRIVATE KEY-----"])
CODE = 'password = os.environ["DB_PASSWORD"]\nimport postgres  # 3f2a9c1e07b2a4d3c5e6f708192a3b4c5d6e7f80'
MASK = re.compile(r"\[secret (\w{8}) masked by ctxladder\]")
TARGETS = ("codex", "gemini", "pi", "opencode", "opencode1", "markdown")
each_policy = pytest.mark.parametrize("policy", ["careful", "classic"])


def leaks(text):
    """Any eight characters in a row of a secret."""
    secrets = (TOKEN[4:], PASSWORD, *KEY_LINES)
    return {secret for secret in secrets for at in range(len(secret) - 7) if secret[at : at + 8] in text}


def written(exported):
    return Path(exported.path).read_text()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def leaky(project, tmp_path):
    def save(client="claude", long=False):
        session = RECORDERS[client]("test", cwd=str(project))
        session.prompt(f"Please deploy the service, and use this for it: {TOKEN} which is new")
        session.run("cat .env", f"DB_PASSWORD={PASSWORD}\nPOSTGRES_PASSWORD=postgres\n" + "DEBUG=1\n" * 200)
        session.run("cat id_rsa", KEY)
        session.run("cat db.py", CODE)
        session.say(f"I logged in with `{PASSWORD}`.")
        tell(session, slice(None if long else 0))
        session.prompt(f"{TOKEN} is the token to test with")
        session.plan({f"Rotate {TOKEN}": "pending"})
        session.run(f"{'A=b ' * 42}GH={TOKEN} pytest -q", "1 passed")
        session.run(f'echo "{"x" * 265}" && echo "{TOKEN}"', "done")
        session.say("Done.")
        return session.save(tmp_path, EARLIER)

    return save


@pytest.mark.parametrize("to", TARGETS)
@each_policy
def test_another_agent_gets_no_secret_and_all_the_code(leaky, home, to, policy):
    exported = export(leaky(), to=to, policy=policy)
    assert not leaks(written(exported) + json.dumps(exported.to_json()))
    assert not leaks("".join(path.read_text() for path in home.rglob("*.json*") if path.name != "masks.json"))
    assert "import postgres  # 3f2a9c1e07b2" in written(exported) and "password = os.environ[" in written(exported)
    assert exported.context.secrets_masked == len(set(MASK.findall(written(exported)))) >= 3
    (finding,) = (each for each in exported.findings if each.code == "SECRETS_MASKED")
    assert all(word in finding.message for word in (str(exported.context.secrets_masked), "--keep-secrets", "reveal"))


@each_policy
@pytest.mark.parametrize("scanned", [0, scanning.SCANNED_CHARS])
@pytest.mark.parametrize("budget", [700, 1_200, 2_500, 6_000, 20_000])
def test_no_cut_leaves_a_part_of_a_secret_and_the_budget_holds(leaky, monkeypatch, policy, scanned, budget):
    monkeypatch.setattr(scanning, "SCANNED_CHARS", scanned)
    inspection = inspect_session(read_session(leaky(long=True)), Options(to="gemini", policy=policy, budget=budget))
    exported, context = export_session(inspection), inspection.context
    shown = written(exported) if scanned else written(exported).replace(f"`{PASSWORD}`", "")
    assert not leaks(shown) and sum(context.target.meter.costs(context.history)) == context.tokens_after <= budget
    said = [inspection.body(entry) for entry in context.history if entry.kind in (Kind.PROMPT, Kind.REPLY)]
    assert set(said) <= set(texts(read_session(exported.path)))


@each_policy
def test_the_note_warns_of_masks_and_is_the_one_that_the_report_showed(cli, leaky, policy):
    source = leaky()
    note = cli("report", source, "--to", "codex", "--policy", policy, "--json").json["handOver"]
    assert texts(read_session(export(source, to="codex", policy=policy).path))[-1] == note
    assert "Never write a mask into a file" in note and MASK.search(note) and "reveal" not in note


@pytest.mark.parametrize("value", [TOKEN, '"two words"'])
def test_tests_are_known_behind_a_variable_with_spaces_or_a_mask(tmp_path, value):
    session = chat("claude")
    session.run(f"GH={value} pytest -q", "1 passed")
    assert "The last tests run passed" in written(export(session.save(tmp_path, EARLIER), to="codex"))


def test_a_sender_cannot_carry_a_secret():
    sender = sender_of("agent", {"from": TOKEN, "team": "blue"})
    assert without_statement(statement(sender)) == ("agent team=blue", "")


def test_a_prompt_that_begins_with_a_secret_stays_a_prompt(leaky):
    assert MASK.match(texts(read_session(export(leaky(), to="codex").path), Kind.PROMPT)[-1])


@pytest.mark.parametrize("options", [{}, {"to": "codex", "keep_secrets": True}])
def test_nothing_is_masked_at_home_or_on_request(cli, leaky, options):
    exported = export(leaky(long=True), budget=3_000, **options)
    assert TOKEN in written(exported) and exported.context.secrets_masked == 0 and "masked by" not in written(exported)
    assert PASSWORD in "".join(cli("recall", each).out for each in references(written(exported)))


def test_another_provider_of_the_same_agent_gets_masks_and_a_note(leaky):
    local = export(leaky(), to="pi", model="ollama/qwen3", keep_secrets=True)
    assert TOKEN in written(export(local.path, model="ollama/llama4"))
    moved = written(export(local.path, model="openai/gpt-5.5"))
    assert not leaks(moved) and "Never write a mask" in moved


def test_rules_summaries_and_an_agents_title_are_masked(project, tmp_path):
    (project / "CLAUDE.md").write_text(f"Publish with {TOKEN}")
    session = chat("claude", cwd=str(project))
    session.compact(f"The key is:\n{KEY}\nand DB_PASSWORD={PASSWORD}")
    session.name(f"Log in with {PASSWORD[:9]}…")
    session.prompt("go on")
    exported = export(session.save(tmp_path, EARLIER), to="codex")
    assert not leaks(written(exported)) and "Publish with [secret" in written(exported)
    assert exported.title.startswith("Log in with [masked] (from") and exported.context.secrets_masked == 3


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("policy", "budget"), [("careful", 3_000), ("careful", 10**6), ("classic", 10**6)])
@pytest.mark.parametrize("by_way_of", [["gemini"], ["pi", "gemini"]])
def test_the_way_back_restores_every_secret(leaky, client, policy, budget, by_way_of):
    path = leaky(client, long=True)
    wanted = texts(read_session(path), Kind.PROMPT, Kind.REPLY, Kind.RESULT)
    for to in by_way_of:
        path = export(path, to=to, policy=policy, budget=budget).path
        assert not leaks(Path(path).read_text())
    back = export(path, to=client, policy=policy, budget=10**6)
    assert texts(read_session(back.path), Kind.PROMPT, Kind.REPLY, Kind.RESULT) == wanted
    assert f"GH={TOKEN} pytest" in written(back) and back.context.secrets_masked == 0


@pytest.mark.parametrize("use", [Path, fork, lambda path: fork(path, keeps_lineage=False)])
@pytest.mark.parametrize("scanned", [0, scanning.SCANNED_CHARS])
def test_each_provider_keeps_what_it_has_seen_and_no_more(leaky, monkeypatch, use, scanned):
    monkeypatch.setattr(scanning, "SCANNED_CHARS", scanned)
    first = export(leaky(long=True), to="codex", budget=1_200, policy="classic")
    again = export(continued(use(first.path), f"Now use {OTHER}"), budget=10**6)
    assert "RESTORED" in codes(again) and OTHER in written(again) and not leaks(written(again))
    back = written(export(export(again.path, to="gemini", budget=1_500).path, to="claude", budget=10**6))
    assert all(secret in back for secret in (TOKEN, PASSWORD, KEY_LINES[9])) and OTHER not in back


def test_a_secret_that_both_have_seen_is_masked_for_neither(leaky):
    path = continued(export(leaky(), to="codex").path, f"Here it is again: {PASSWORD}")
    again = written(export(path))
    assert f"DB_PASSWORD={PASSWORD}" in again and TOKEN not in again
    assert f"again: {PASSWORD}" in written(export(path, to="claude"))


def test_an_export_from_before_masks_is_masked_by_who_has_seen_what(leaky):
    first = export(leaky(long=True), to="codex", budget=1_200, keep_secrets=True, policy="classic")
    (Store().folder / first.session_id / "masks.json").unlink()
    again = written(export(first.path, budget=10**6))
    assert TOKEN in again and PASSWORD not in again
    assert export(first.path, to="claude", budget=10**6).context.secrets_masked == 0


def test_a_mask_that_a_model_wrote_into_a_file_is_not_passed_off_as_the_secret(leaky):
    path = Path(export(leaky(), to="codex").path)
    command = f"echo '{MASK.search(path.read_text())[0]}' > .token"
    call = {"type": "function_call", "name": "exec_command", "call_id": "c", "arguments": json.dumps({"cmd": command})}
    with path.open("a") as file:
        print(json.dumps({"type": "response_item", "payload": call}), file=file)
    assert command in written(export(path, to="claude"))


def test_without_a_store_masks_are_final(cli, leaky):
    first = export(leaky(), to="codex", store=False)
    assert not leaks(written(first)) and not Store().folder.exists()
    assert not leaks(written(export(first.path, to="claude")))
    assert cli("reveal", MASK.findall(written(first))[0], "--json").code == "UNKNOWN_REF"


def test_an_id_does_not_depend_on_the_secret(tmp_path):
    def mask_id(secret):
        session = ClaudeRecorder("test")
        session.prompt(f"use {secret}")
        return MASK.findall(written(export(session.save(tmp_path, EARLIER), to="codex")))[0]

    assert mask_id(TOKEN) == mask_id(OTHER)


def test_recall_masks_in_every_form_and_reveal_does_not(cli, leaky):
    source = leaky(long=True)
    export(source, budget=1_200, policy="classic")  # It shares the text, and is not masked.
    exported = export(source, to="codex", budget=1_200, policy="classic")
    (reference,) = references(written(exported))
    exact, masked = Store().recall(reference), cli("recall", reference).out
    assert TOKEN in exact and not leaks(masked) and cli("recall", reference, "--json").json["text"] == masked
    assert cli("reveal", reference).out == exact and masked.count("\n") == exact.count("\n")
    line = exact.split("\n").index(KEY_LINES[9]) + 1
    assert MASK.fullmatch(cli("recall", reference, "--lines", line).out.strip())
    assert cli("reveal", reference, "--grep", KEY_LINES[9], "-n").out == f"{line}:{KEY_LINES[9]}\n"
    assert cli("recall", reference, "--grep", PASSWORD[:5]).out == ""
    assert cli("recall", reference, "--grep", "import postgres", "-n").out[0].isdigit()
    unit = unit_with(source, "DB_PASSWORD").recovery_ref["artifactId"]
    assert cli("recall", unit).out.startswith("DB_PASSWORD=[secret") and PASSWORD in cli("reveal", unit).out


@pytest.mark.parametrize("record", ["kept", "damaged"])
def test_recall_masks_what_only_the_store_holds(cli, tmp_path, monkeypatch, record):
    monkeypatch.setattr(scanning, "SCANNED_CHARS", 0)
    session = chat("claude")
    session.run("cat .env", f"DB_PASSWORD={PASSWORD}")
    tell(session)
    session.prompt("go on")
    exported = export(session.save(tmp_path, EARLIER), to="codex", budget=5_000, policy="classic")
    if record == "damaged":
        (Store().folder / exported.session_id / "masks.json").write_text("{")
    recalled = "".join(cli("recall", each).out for each in references(written(exported)))
    assert exported.context.secrets_masked == 0 and f"DB_PASSWORD={mask_of()}" in recalled


def test_reveal_prints_what_a_mask_stands_for(cli, leaky):
    exported = export(leaky(), to="codex")
    mask = MASK.search(written(exported))
    assert cli("reveal", mask[1]).out == cli("reveal", mask[0]).out == f"{TOKEN}\n"
    assert cli("recall", mask[1], "--json").code == "UNKNOWN_REF"
    assert (Store().folder / exported.session_id / "masks.json").stat().st_mode & 0o077 == 0
    assert TOKEN in cli("reveal", "--in", exported.path, "--entry", 1).out
    assert cli("reveal", "--entry", 1, "--json").code == "USAGE"


@pytest.mark.parametrize("query", ["deploy", "DEBUG", "logged in", "passed", "done", "PRIVATE KEY"])
@pytest.mark.parametrize("where", ["session", "store"])
def test_search_masks_excerpts_labels_and_what_its_commands_print(cli, leaky, query, where):
    path = leaky(long=True)
    if where == "store":
        path = export(path, budget=700, policy="classic").path
    found = cli("search", "--in", path, query, "--json")
    assert found.json["matches"] and not leaks(found.out + cli("search", "--in", path, query).out)
    assert not any(leaks(cli(*shlex.split(match["command"])[1:]).out) for match in found.json["matches"])


@pytest.mark.parametrize("part", [TOKEN[:9], PASSWORD[:6], PASSWORD, KEY_LINES[9][:12]])
def test_a_query_cannot_spell_a_secret_out(cli, leaky, part):
    source, wrong = leaky(), part[:-1] + "#"
    assert cli("search", "--in", source, part, "--json").json["matches"] == []
    right, guessed = (cli("search", "--in", source, f"done {each}".replace("#", "0")) for each in (part, wrong))
    assert right == guessed


def test_the_person_gets_an_exact_entry_from_reveal(cli, leaky):
    source = leaky()
    assert not leaks(cli("search", "--in", source, "--entry", 1, "--json").out)
    assert TOKEN in cli("reveal", "--in", source, "--entry", 1).out


def test_a_plan_cuts_only_masked_text(leaky):
    source = leaky()
    plan = json.loads(plan_for(source, {unit_with(source, "-----BEGIN").id: "COMPRESS"}))
    plan["decisions"][0]["targetTokens"] = 300
    assert not leaks(written(export(source, to="codex", plan=json.dumps(plan))))


@pytest.mark.parametrize(
    ("value", "text", "is_masked"),
    [
        ("hunter22", "I typed hunter22.", True),
        ("hunter22", json.dumps({"content": "first\nhunter22"}), True),
        ("hunter22", "\x1b[31mhunter22\x1b[0m", True),
        ('pa"ss\\9x', json.dumps({"content": 'typed pa"ss\\9x'}), True),
        ("hunter22", "\x1b[31mhunt\x1b[0mer22", True),
        ("hunter22", json.dumps({"content": "\x1b[31mhunt\x1b[0mer22"}), True),
        ("xKqPzRtWvBn", "I typed xKqPzRtWvBn.", True),
        ("hunter22", "hunter223", False),
        ("postgres", "image: postgres", False),
        ("postgres", "The password is `postgres`.", True),
        ("database_password_name", "f(database_password_name)", False),
    ],
)
@pytest.mark.parametrize("others", [0, 500])
def test_a_known_value_is_masked_where_it_is_repeated_unless_it_is_a_word(value, text, is_masked, others):
    known = KnownSecrets()
    for each in (value, *(f"other{number}secret" for number in range(others))):
        known.add(each)
    assert (mask_of() in known.mask(text)) is is_masked


@pytest.mark.parametrize("before", range(2030, 2050))
def test_among_many_values_one_is_found_wherever_it_lies(before):
    known = KnownSecrets()
    for each in ("ab-9-hunter22-x", *(f"other{number}secret" for number in range(500))):
        known.add(each)
    assert known.mask(" " * before + "\x1b[31mab-9-hunter22-x") == " " * before + "\x1b[31m" + mask_of()


pieces = st.lists(st.sampled_from([TOKEN, KEY, "PASSWORD=", PASSWORD, *'"\\\n :é😀\x1bn{,', "\\n"])).map("".join)


@given(pieces, pieces, st.booleans())
def test_json_stays_json_and_comes_back_as_it_was(first, second, ensure_ascii):
    data = {"command": f"{first} {TOKEN} ", "lines": second.split("\n")}
    text = json.dumps(data, ensure_ascii=ensure_ascii)
    ids = {each: f"{number:08x}" for number, each in enumerate(detected(text))}
    masked = with_masks(text, ids, lambda each: mask_of(ids[each]))
    assert json.loads(masked).keys() == data.keys() and masked != text
    assert json.loads(unmasked(masked, {mask_id: each.value for each, mask_id in ids.items()})) == data


def test_a_secret_goes_back_into_a_script_escaped():
    script = f'tools.exec_command({{cmd:"echo {mask_of("0" * 8)}"}})'
    assert unmasked(script, {"0" * 8: 'a"\nb'}, is_script=True) == r'tools.exec_command({cmd:"echo a\"\nb"})'


def test_markdown_holds_nothing_that_acts_on_a_terminal(tmp_path):
    hostile = "\x1b[31mred\x1b[0m \x1b]0;title\x07\x9b2J\u202e\0 ``\x1b[0m`"
    session = ClaudeRecorder("test")
    session.name(hostile)
    session.prompt(hostile)
    session.run(hostile, f"{hostile}\rover")
    text = Path(export(session.save(tmp_path, EARLIER), to="markdown").path).read_bytes().decode()
    assert text.replace("\n", "").isprintable() and "````\nred " in text
