"""`config.toml`, and the further accounts that it names."""

import sys
from pathlib import Path

import pytest

from tests.support.machine import configure
from tests.support.sessions import export
from tests.support.work import back, begin, full, out, work_on

TWO = 'order = ["claude", "claude:work", "codex"]\n[accounts.claude]\nwork = "~/second/.claude"\n'


def test_another_account_is_listed_with_its_own_quota(cli, home, project):
    configure(home, TWO)
    begin(home, project, "claude", out)
    second = begin(home, home, "claude", account="second", minutes=30)
    rows = {row["session"]["account"]: row for row in cli("list", "--json").json["sessions"]}
    assert (rows[None]["verdict"], rows["work"]["verdict"]) == ("quota out", "fine")
    assert "claude:work" in cli("list", "--provider", "claude:work").out
    going = cli("go", second.stem, "--json").json
    assert (going["action"], going["env"]["CLAUDE_CONFIG_DIR"]) == ("resume", str(home / "second/.claude"))


def test_the_work_goes_to_the_next_account_and_home_again_and_no_credential_is_opened(cli, home, project):
    configure(home, TWO)
    source = begin(home, project, "claude", out)
    for folder in (home / ".claude", home / "second/.claude", home / ".codex"):
        folder.mkdir(parents=True, exist_ok=True)
        for name in (".credentials.json", "auth.json"):
            (folder / name).write_text("{}")
    opened = []
    sys.addaudithook(lambda event, given: opened.append(str(given[0])) if event == "open" and is_on else None)
    is_on = True
    going = cli("go", "--json").json
    is_on = False
    assert str(source) in opened and not [name for name in opened if name.endswith(("credentials.json", "auth.json"))]
    assert (going["agent"], going["account"]) == ("claude", "work")
    (moved,) = home.glob(f"second/.claude/projects/*/{going['sessionId']}.jsonl")
    assert "claude → claude:work" in cli("list").out

    work_on(moved, out)
    assert cli("go", "--dry-run", "--json").json["agent"] == "codex"
    work_on(source, back)
    source.write_text(source.read_text().replace("in 1 seconds", "in 0 seconds"))
    going = cli("go", "--json").json
    assert (going["agent"], going["account"]) == ("claude", None) and "CLAUDE_CONFIG_DIR" not in going["env"]


@pytest.mark.posix
def test_from_inside_an_account_the_usual_one_is_started_without_its_variable(cli, home, project, monkeypatch):
    configure(home, TWO)
    begin(home, project, "claude", out, account="second")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "second/.claude"))
    going = cli("go", "--json").json
    assert going["commands"][0][:4] == ["env", "-u", "CLAUDE_CONFIG_DIR", "claude"]
    assert list(home.glob(f".claude/projects/*/{going['sessionId']}.jsonl"))


def test_another_account_is_not_sent_a_secret_and_the_way_back_restores_it(cli, home, project):
    configure(home, TWO)
    secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    away = export(begin(home, project, "claude", lambda session: session.say(f"It is {secret}.")), to="claude:work")
    assert secret not in Path(away.path).read_text()
    assert secret in Path(export(work_on(away.path), to="claude").path).read_text()


def test_an_account_whose_folder_is_missing_is_passed_over(cli, home, project):
    configure(home, TWO)
    begin(home, project, "claude", out)
    assert cli("go", "--json").json["agent"] == "codex" and not (home / "second").exists()


@pytest.mark.posix
def test_an_export_to_an_account_names_its_folder_and_is_undone_there(cli, home, project):
    configure(home, '[accounts.codex]\n"my-team" = "~/team"')
    exported = cli("export", begin(home, project, "claude"), "--to", "Codex:My-Team", "--json").json
    assert f"CODEX_HOME={home}/team codex resume" in exported["resumeCommand"]
    assert Path(exported["path"]).is_relative_to(home / "team")
    assert cli("undo", exported["sessionId"]).status == 0 and not Path(exported["path"]).exists()


@pytest.mark.parametrize(("budget", "tokens"), [('"30k"', 30_000), ("30000", 30_000), ('"10%"', 20_000)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_budget_is_a_default_that_a_flag_overrides(cli, home, project, budget, tokens, encoding):
    configure(home, "")
    (home / "config/ctxladder/config.toml").write_text(f"budget = {budget}\n", encoding, newline="\r\n")
    source = begin(home, project, "claude", full)
    assert cli("go", "--dry-run", "--json").json["context"]["budgetTokens"] == tokens
    assert cli("report", source, "--budget", "50k", "--json").json["context"]["budgetTokens"] == 50_000


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("oder = []", "oder: is no setting; did you mean `order`?"),
        ('order = "codex"', "order: must be a list"),
        ('order = ["codx"]', "order: 'codx' is no agent or account; did you mean `codex`?"),
        ('order = ["claude:work"]', "order: 'claude:work' is no agent or account"),
        ('order = ["markdown"]', "order: 'markdown' is no agent"),
        ('budget = "lots"', "budget: 'lots' is not a number"),
        ("budget = true", "budget: "),
        ("budget = 0", "budget: "),
        ("accounts = 3", "accounts: must be a table"),
        ('[accounts.pi]\nwork = "/a"', "accounts.pi: only claude and codex"),
        ("[accounts.claude]\nwork = 3", "accounts.claude.work: must be the path"),
        ('[accounts.claude]\nwork = "relative"', "accounts.claude.work: must be the path"),
        ('[accounts.claude]\n"a b" = "/a"', "accounts.claude.a b: a name has only"),
        ('[accounts.claude]\na = "~/a"\nb = "~/a"', "accounts.claude.b: is the folder of claude:a too"),
        ('[accounts.claude]\nwork = "~/a"\norder = ["codex"]', "accounts.claude.order: has to stand above"),
        ('[accounts.claude]\nmain = "~/.claude"', "accounts.claude.main: holds the usual account"),
        ("budget = 60k", "budget: not valid TOML"),
        ("order = [", "not valid TOML"),
    ],
)
@pytest.mark.parametrize("command", ["go", "list"])
def test_a_mistake_names_the_file_and_the_key(cli, home, project, command, text, said):
    begin(home, project, "claude")
    configure(home, text)
    result = cli(command)
    assert result.status == 2 and f"config.toml: {said}" in result.err
