"""What an export to OpenCode decides and writes. That the real clients take it is in `tests/clients`."""

import json
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from ctxladder_core import InputError, Kind, Options, export_session, inspect_session, read_session
from ctxladder_core.agents.kit.tools import toolbox_of
from ctxladder_core.agents.opencode.records import Version
from ctxladder_core.agents.opencode.tools import OpenCodeTools
from ctxladder_core.conversation.calls import (
    Ask,
    Call,
    Delegate,
    Edit,
    Output,
    Read,
    Replacement,
    Search,
    Shell,
    Task,
    Todo,
    Write,
)
from ctxladder_core.conversation.model import Ending
from ctxladder_core.conversation.permissions import Permissions
from tests.support.home import agent_here
from tests.support.opencode import RECORDED, configure, insert, recorded, recorded_database, saved, writing
from tests.support.sessions import EARLIER, SAMPLES, story, texts

TARGETS = {1: "opencode1", 2: "opencode"}
both_versions = pytest.mark.parametrize("version", TARGETS)


@pytest.fixture
def foreign(tmp_path):
    return read_session(story("claude", slice(1)).save(tmp_path, EARLIER))


def target_of(conversation, to="opencode", **options):
    return inspect_session(conversation, Options(to=to, **options)).context.target


def written(conversation, to, **options):
    exported = export_session(inspect_session(conversation, Options(to=to, **options)), reconciled=True)
    return json.loads(Path(exported.path).read_text("utf-8")), shlex.split(exported.resume_command)


@pytest.mark.parametrize(
    ("used_by", "to", "version"),
    [((), "opencode", 2), ((1,), "opencode", 1), ((1, 2), "opencode", 2), ((), "opencode1", 1), ((2,), "opencode1", 1)],
)
def test_the_version_is_that_of_the_database_unless_it_is_forced(home, foreign, used_by, to, version):
    if used_by:
        recorded_database(home, *used_by)
    document, command = written(foreign, to)
    assert ("parts" in document["messages"][0]) == (version == 1)
    assert command[command.index("import") - 1] == ("opencode" if version == 1 else "session")
    assert ("bash" if version == 1 else "shell") in target_of(foreign, to).tools


@both_versions
def test_ids_are_new_and_in_order_and_nothing_is_stale(version):
    source = read_session(RECORDED / f"v{version}/sessions/b-compaction.json")
    first, second = (written(source, TARGETS[version])[0] for _ in range(2))
    records = [[message.get("info", message) for message in each["messages"]] for each in (first, second)]
    ids = [[record["id"] for record in each] for each in records]
    assert ids[0] == sorted(set(ids[0])) and set(ids[0]).isdisjoint(ids[1])
    assert all(record["time"]["created"] == first["info"]["time"]["created"] for record in records[0])
    assert not any(record.get("tokens", {}).get("input") for record in records[0])


def carried(conversation):
    history = [entry for entry in conversation.effective_history() if entry.kind not in (Kind.BOILERPLATE, Kind.OPAQUE)]
    return [(entry.kind, entry.tool, entry.failed, entry.freeform, entry.picture) for entry in history]


@both_versions
@pytest.mark.parametrize(
    "path",
    [path for agent in ("claude", "codex", "opencode") for path in SAMPLES[agent]],
    ids=lambda path: path.stem[-24:],
)
def test_an_export_reads_back_as_it_was_previewed_also_after_its_import(version, path, home):
    inspection = inspect_session(read_session(path), Options(to=TARGETS[version], budget=8_000))
    exported = export_session(inspection, reconciled=True)
    database = recorded_database(home, version)
    with writing(database) as db:
        imported = database / insert(db, json.loads(Path(exported.path).read_text("utf-8")))
    previewed = [entry for entry in inspection.context.history if entry.kind is not Kind.NOTE or not entry.call_id]
    for back in map(read_session, (exported.path, imported)):
        assert carried(back) == carried(replace(back, entries=tuple(previewed)))
        assert (back.lineage.session_id, back.ending, back.findings) == (exported.session_id, Ending.FINISHED, ())
        assert texts(back, Kind.PROMPT) == [inspection.conversation.read(e) for e in previewed if e.kind is Kind.PROMPT]


@both_versions
def test_at_home_a_failed_command_stays_one_that_completed(version):
    document, _ = written(read_session(RECORDED / f"v{version}/sessions/a-tools.json"), TARGETS[version])
    items = [item for message in document["messages"] for item in message.get("parts") or message.get("content", ())]
    states = [(item["state"]["status"], item["state"]["metadata"]) for item in items if item["type"] == "tool"]
    assert states[-2:] == [("completed", {"exit": 3}), ("error", {})]


LOCAL = {"local": {"models": {"qwen": {"limit": {"context": 32_000, "output": 4_000}}}}}


@pytest.mark.parametrize(
    ("settings", "model", "expected"),
    [
        ({}, None, (None, 64_000, True)),
        ({}, "local/qwen", ("local/qwen", 64_000, True)),
        ({}, "anthropic/claude-sonnet-4-5", ("anthropic/claude-sonnet-4-5", 200_000, False)),
        ({"model": "local/qwen", "provider": LOCAL}, None, ("local/qwen", 32_000, False)),
        ({"model": {"providerID": "local", "model": "qwen"}, "providers": LOCAL}, None, ("local/qwen", 32_000, False)),
        ({"model": "a/b", "agent": {"build": {"model": "local/qwen#high"}}}, None, ("local/qwen", 64_000, True)),
        ({"model": "{env:CHOSEN}", "provider": LOCAL}, None, ("local/qwen", 32_000, False)),
        ({"model": "a/b", "provider": LOCAL}, "qwen", ("local/qwen", 32_000, False)),
        ({"model": 7, "provider": [], "agent": "x", "permission": 1, "instructions": [1]}, None, (None, 64_000, True)),
    ],
)
def test_the_model_and_its_window_are_configured_or_assumed_aloud(
    home, foreign, monkeypatch, settings, model, expected
):
    monkeypatch.setenv("CHOSEN", "local/qwen")
    configure(home, **settings)
    target = target_of(foreign, model=model)
    assert (target.model, target.window, [each.code for each in target.findings] == ["WINDOW_ASSUMED"]) == expected
    assert target.default_budget + target.meter.overhead < target.compacts_at


def test_a_project_overrides_the_home_and_the_last_choice_and_the_cache_fill_in(home, foreign, tmp_path):
    files = {
        "state/opencode/model.json": {"recent": [{"providerID": "zen", "modelID": "pickle"}]},
        "cache/opencode/models.json": {"zen": {"models": {"pickle": {"limit": {"context": 131_000, "output": 9}}}}},
    }
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(json.dumps(content))
    assert (target_of(foreign).model, target_of(foreign).window) == ("zen/pickle", 131_000)
    configure(home, model="a/home")
    (tmp_path / "src").mkdir()
    (tmp_path / "opencode.jsonc").write_text('\ufeff{ // ours\r\n "model": "a/project", }', "utf-8")
    assert [target_of(foreign, cwd=cwd).model for cwd in (None, str(tmp_path / "src"))] == ["a/home", "a/project"]


def test_a_model_without_its_provider_is_refused(foreign):
    with pytest.raises(InputError, match="PROVIDER/MODEL"):
        target_of(foreign, model="qwen")


@both_versions
def test_the_named_model_is_the_one_that_resumes(foreign, version):
    document, command = written(foreign, TARGETS[version], model="openrouter/qwen/coder")
    selected = document["info"].get("model") == {"providerID": "openrouter", "id": "qwen/coder"}
    assert (selected, "--model=openrouter/qwen/coder" in command) == (version == 2, version == 1)


def test_a_session_keeps_its_model_and_agent_only_if_it_ran_here(home, tmp_path):
    configure(home, model="mock/default")
    document = recorded(2, "a-tools")
    document["info"]["agent"] = "reviewer"
    with writing(database := recorded_database(home, 2)) as db:
        location = database / insert(db, document, "x")
    here = read_session(location)
    infos = [written(each, "opencode")[0]["info"] for each in (here, read_session(saved(document, tmp_path)))]
    assert [(info["model"]["id"], info["agent"]) for info in infos] == [
        ("mock-model", "reviewer"),
        ("default", "build"),
    ]
    assert target_of(here, window=90_000).window == 90_000


RULE_LIST = [{"action": "shell", "resource": "*", "effect": "ask"}]


@pytest.mark.parametrize(
    ("settings", "info", "level"),
    [
        ({}, {}, Permissions.UNRESTRICTED),
        ({}, {"agent": "plan"}, Permissions.PLAN),
        ({}, {"agent": "written-in-markdown"}, Permissions.ASK),
        ({"permission": "ask"}, {}, Permissions.ASK),
        ({"permission": {"bash": {"*": "ask", "git *": "allow"}}}, {}, Permissions.ACCEPT_EDITS),
        ({"permission": {"bash": {"*": "allow", "git push *": "deny"}}}, {}, Permissions.ACCEPT_EDITS),
        ({"permissions": RULE_LIST}, {}, Permissions.ACCEPT_EDITS),
        ({"agent": {"review": {"permission": {"edit": "deny"}}}}, {"agent": "review"}, Permissions.READ_ONLY),
        ({}, {"permission": [{"permission": "edit", "pattern": "*", "action": "ask"}]}, Permissions.ASK),
    ],
)
def test_a_sessions_permissions_come_from_its_agent_its_rules_and_the_configuration(
    home, tmp_path, settings, info, level
):
    configure(home, **settings)
    document = recorded(1, "a-tools")
    document["info"] |= info
    assert read_session(saved(document, tmp_path)).permissions is level


@both_versions
@pytest.mark.parametrize("level", Permissions)
@pytest.mark.parametrize("configured", [{}, "allow", "ask", {"edit": "deny"}, {"edit": "allow", "bash": "ask"}])
def test_an_export_allows_no_more_than_its_source_or_the_configuration(home, foreign, version, level, configured):
    configure(home, permission=configured)
    usual = read_session(RECORDED / "v2/sessions/a-tools.json").permissions
    inspection = inspect_session(replace(foreign, permissions=level), Options(to=TARGETS[version]))
    back = read_session(export_session(inspection, reconciled=True).path)
    assert back.permissions is min(level, usual, key=[*Permissions].index)


def test_our_rules_never_lift_a_denial_of_the_configuration(home, foreign):
    configure(home, permission={"bash": {"rm *": "deny", "ctxladder search *": "deny"}, "webfetch": "deny"})
    document, _ = written(replace(foreign, permissions=Permissions.ACCEPT_EDITS), "opencode1")
    assert [tuple(rule.values()) for rule in document["info"]["permission"]][:8] == [
        ("bash", "*", "ask"),
        ("bash", "rm *", "deny"),
        ("bash", "ctxladder search *", "deny"),
        ("bash", "ctxladder recall *", "allow"),
        ("bash", "ctxladder recall *>*", "ask"),
        ("task", "*", "ask"),
        ("websearch", "*", "ask"),
        ("external_directory", "*", "ask"),
    ]


@pytest.mark.parametrize(
    ("files", "by_v1", "by_v2"),
    [
        ("p/CLAUDE.md .claude/CLAUDE.md", "p/CLAUDE.md .claude/CLAUDE.md", ""),
        ("p/CLAUDE.md p/src/AGENTS.md AGENTS.md", "p/src/AGENTS.md", "p/src/AGENTS.md AGENTS.md"),
        ("config/opencode/AGENTS.md .claude/CLAUDE.md", "config/opencode/AGENTS.md", "config/opencode/AGENTS.md"),
        ("p/docs/style.md p/docs/other.txt", "p/docs/style.md", "p/docs/style.md"),
    ],
)
def test_each_version_loads_its_own_rule_files(home, files, by_v1, by_v2):
    configure(home, instructions=["docs/*.md", "https://example.com/rules.md"])
    for name in (*files.split(), "p/.git", "p/src/main.py"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch()
    for to, expected in (("opencode1", by_v1), ("opencode", by_v2)):
        assert sorted(agent_here(to).rule_files(home / "p/src")) == sorted(home / name for name in expected.split())


EXACT = [
    Shell("ls", "/tmp"),
    Read("/a.py", 3, 9, numbered=True),
    Edit((Replacement("/a.py", "one\ntwo\n", "three\n"),)),
    Write("/a.py", "text\n"),
    Search("to+", "/src", "*.py"),
    Search("", "/src", "*.py"),
]


@pytest.mark.parametrize("version", Version)
@pytest.mark.parametrize("model", ["anthropic/claude-opus-4-6", "openai/gpt-5.5"])
@pytest.mark.parametrize("action", EXACT)
def test_an_exact_call_becomes_an_offered_tool_that_means_the_same(version, model, action):
    tools, call = OpenCodeTools(version), Call((action,), exact=True)
    encoded = tools.encode(call, model)
    assert encoded.tool in tools.offered(model) and toolbox_of("opencode").call(encoded.tool, encoded.input) == call
    assert tools.encode(Call(call.actions, exact=False), model) is None


def test_only_1_has_a_to_do_list():
    call = Call((Todo((Task("Ship it"),)),), exact=True)
    encoded, missing = (OpenCodeTools(version).encode(call, None) for version in Version)
    assert toolbox_of("opencode").call(encoded.tool, encoded.input) == call and missing is None


@pytest.mark.parametrize(
    ("tool", "arguments", "call"),
    [
        ("shell", {"command": "serve", "background": True}, Call((Shell("serve"),))),
        ("grep", {"pattern": "a", "caseSensitive": False}, Call((Search("a"),))),
        ("edit", {"filePath": "a", "oldString": "", "newString": "b"}, Call((Edit((Replacement("a", "", "b"),)),))),
        ("subagent", {"description": "Look"}, Call((Delegate("Look"),))),
        ("question", {"questions": []}, Call((Ask(),))),
        ("shell", {"command": ["ls"]}, Call()),
    ],
)
def test_a_call_that_does_more_is_not_exact(tool, arguments, call):
    assert toolbox_of("opencode").call(tool, json.dumps(arguments)) == call


@pytest.mark.parametrize(
    ("tool", "text", "output"),
    [
        ("shell", "boom\n\nExited with code 3", Output("boom\n", 3)),
        ("bash", "(no output)", Output("")),
        ("task", '<task id="s" state="running">\n<task_result>\nWait.', Output("", running=True)),
        (
            "read",
            "<path>/a</path>\n<type>file</type>\n<content>\n1: a\n\n(End of file - total 1 lines)\n</content>",
            Output("1: a"),
        ),
        ("read", "Read file a, lines 1-1\n1: a", Output("1: a")),
        ("task", '<task id="s" state="completed">\n<task_result>\nFound.\n</task_result>\n</task>', Output("Found.")),
        ("subagent", '<subagent sessionID="s" state="completed">\nFound.\n</subagent>', Output("Found.")),
        (
            "edit",
            "The user rejected permission to use this specific tool call with the following feedback: No.",
            Output("No.", declined=True),
        ),
        ("edit", "permission.rejected: Not that file.", Output("Not that file.", declined=True)),
        (
            "edit",
            "permission.rejected: Permission denied: edit",
            Output("permission.rejected: Permission denied: edit"),
        ),
    ],
)
def test_a_result_loses_its_wrapping(tool, text, output):
    assert toolbox_of("opencode").output(tool, text) == output


def test_an_absolute_pattern_of_rules_walks_no_folders(home, tmp_path):
    (tmp_path / "deep/er").mkdir(parents=True)
    for path in ("top.md", "deep/er/below.md"):
        (tmp_path / path).write_text("A rule.")
    configure(home, instructions=[f"{tmp_path}/*.md", f"{tmp_path}/**/below.md"])
    assert agent_here("opencode").rule_files(home) == [tmp_path / "top.md"]
