"""The person's own rule files are in no transcript, and go to another provider only if they say so."""

from pathlib import Path

import pytest

from tests.support.sessions import EARLIER, SAMPLES, chat, export
from tests.support.settings import write_files

PERSONAL = {
    "claude": {
        ".claude/CLAUDE.md": "MINE-1 @~/notes/style.md @~/code/shop/mine.md",
        "notes/style.md": "MINE-2",
        "code/shop/mine.md": "MINE-3",
        ".claude/rules/a.md": "MINE-4",
        "code/shop/CLAUDE.local.md": "MINE-5 @local/more.md",
        "code/shop/local/more.md": "MINE-6",
        "code/CLAUDE.md": "MINE-7",
    },
    "codex": {".codex/AGENTS.md": "MINE-1", "code/shop/AGENTS.override.md": "MINE-2"},
    "gemini": {".gemini/GEMINI.md": "MINE-1"},
    "opencode": {"config/opencode/AGENTS.md": "MINE-1"},
    "pi": {".pi/agent/AGENTS.md": "MINE-1", "AGENTS.md": "MINE-2"},
}


@pytest.fixture
def project(home):
    write_files(home, {"code/shop/.git/HEAD": ""})
    return home / "code/shop"


@pytest.mark.parametrize("agent", PERSONAL)
def test_they_are_named_and_left_behind_unless_they_are_asked_for(cli, home, project, agent):
    write_files(home, PERSONAL[agent])
    words = "export", SAMPLES[agent][0], "--to", "markdown", "--cwd", project, "--reconciled", "--out"
    said = cli(*words, project / "plain.md").out
    assert "MINE" not in (project / "plain.md").read_text() and "--personal-rules" in said
    assert [name for name in PERSONAL[agent] if str(home / name) not in said] == []
    context = cli(*words, project / "all.md", "--personal-rules", "--json").json["context"]
    assert (project / "all.md").read_text().count("MINE-") == len(context["rulesCarried"]) == len(PERSONAL[agent])


def test_what_the_project_shares_is_carried_but_not_a_link_out_of_it(home, project):
    write_files(
        home, {"code/shop/CLAUDE.md": "SHARED-1 @docs/a.md", "code/shop/docs/a.md": "SHARED-2", "own.md": "MINE"}
    )
    (project / ".claude/rules").mkdir(parents=True)
    (project / ".claude/rules/linked.md").symlink_to(home / "own.md")
    exported = export(chat("claude", cwd=str(project)).save(project, EARLIER), to="codex")
    text = Path(exported.path).read_text()
    assert (text.count("SHARED-"), "MINE" in text) == (2, False)
    assert exported.context.rules_carried == (str(project / "CLAUDE.md"), str(project / "docs/a.md"))


def test_a_home_that_is_a_repository_is_no_project(home):
    write_files(home, {".git/HEAD": "", "CLAUDE.md": "MINE", "work/CLAUDE.md": "SHARED"})
    text = Path(export(chat("claude", cwd=str(home / "work")).save(home, EARLIER), to="codex").path).read_text()
    assert ("SHARED" in text, "MINE" in text) == (True, False)


def test_a_copy_in_an_earlier_export_stays_with_its_provider(home, project):
    write_files(home, {".claude/CLAUDE.md": "MINE"})
    first = export(chat("claude", cwd=str(project)).save(project, EARLIER), to="codex", personal_rules=True).path
    assert ["MINE" in Path(export(first, to=to).path).read_text() for to in ("codex", "gemini")] == [True, False]


@pytest.mark.parametrize("moved", [False, True])
def test_a_copy_stays_behind_though_its_file_is_no_longer_found(home, project, moved):
    write_files(project, {"CLAUDE.local.md": "MINE", "CLAUDE.md": "SHARED"})
    first = export(chat("claude", cwd=str(project)).save(project, EARLIER), to="codex", personal_rules=True).path
    (elsewhere := home / "elsewhere").mkdir()
    for path in () if moved else project.glob("*.md"):
        path.unlink()
    text = Path(export(first, to="gemini", cwd=str(elsewhere) if moved else None).path).read_text()
    assert ("SHARED" in text, "MINE" in text) == (True, False)


@pytest.mark.parametrize(
    ("ignores", "is_carried"),
    [
        ({"code/shop/.gitignore": "\ufeff.claude/\r\n"}, False),
        ({"code/shop/.git/info/exclude": "me.md"}, False),
        ({"config/git/ignore": "me.*"}, False),
        ({"code/shop/.gitignore": "*.md", "code/shop/.claude/.gitignore": "!/rules/me.md"}, True),
        ({"code/shop/.gitignore": "/me.md\nbuild/"}, True),
    ],
)
def test_what_git_ignores_is_not_shared(home, project, ignores, is_carried):
    write_files(home, ignores | {"code/shop/.claude/rules/me.md": "RULE"})
    context = export(chat("claude", cwd=str(project)).save(project, EARLIER), to="codex").context
    assert (len(context.rules_carried), len(context.rules_withheld)) == (is_carried, not is_carried)
