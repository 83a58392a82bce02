"""What a search finds, how it ranks it, and where it may look."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxladder_core import Kind, Store, read_session
from ctxladder_core.agents.claude.config import project_folder, projects
from ctxladder_core.base.machine import Machine
from ctxladder_core.usecases.search_ranking import Ranking
from tests.support.exports import released_export
from tests.support.histories import noise, source_file, work
from tests.support.sessions import CLIENTS, EARLIER, HOSTILE, RECORDERS, export, hostile, story, texts


def ranked(query, texts, limit=10):
    ranking = Ranking(query, limit, mask=str)
    for number, text in enumerate(texts):
        if counted := ranking.count(text):
            ranking.offer(text, counted, 1, number)
    return ranking.excerpts(300)


@given(st.text(max_size=600), st.text(min_size=1, max_size=40).filter(str.strip), st.text(max_size=600))
def test_any_text_that_is_there_is_found_and_shown(before, query, after):
    best = ranked(query, [" ".join(reversed(query.split())) * 3 + "x", before + query + after, "other"])
    assert any(" ".join(query.split()).casefold() in " ".join(each.text.split()).casefold() for each in best)


@pytest.mark.parametrize(
    ("query", "worse", "better"),
    [
        ("retry queue", "queue; retry; queue; retry", "the RETRY\n   queue " + "of something " * 50),
        ("lease", "released " * 9, "the lease ran out"),
        ("why was the migration reverted", "why was the sky so blue, the migrant", "we revert it; migrating failed"),
        ("alpha beta", "alpha" + " filler" * 200 + " beta", "filler " * 200 + "beta, alpha"),
        ("usual rare", "usual words", "rare words"),
        ("数据库连接失败了吗", "数据不多", "数据库的连接已经失败"),
    ],
)
def test_ranking(query, worse, better):
    assert ranked(query, [worse, *(f"usual {number}" for number in range(5)), better])[0].origin == 6


def test_a_phrase_survives_thousands_of_texts_that_have_its_words():
    texts = ["filler " * 5000 + "exact phrase", *(f"phrase {number} exact exact" for number in range(3000))]
    assert "exact phrase" in ranked("exact phrase", texts)[0].text


def test_a_name_survives_thousands_of_longer_ones():
    texts = ["filler " * 5000 + "user_id", *(f"user_id_{number}" for number in range(3000))]
    assert ranked("user_id", texts)[0].origin == 0


def worked(client, cwd, name="test"):
    session = RECORDERS[client](name, str(cwd))
    session.prompt("Find the leak")
    session.run("cat early.log", f"one\ntwo {name}_early\nthree")
    session.compact("looked at a log")
    session.prompt("Go on")
    session.run('echo "größe\\n"', "".join(f"row {n}\n" for n in range(3000)) + f"{name}_late\n" + "row\n" * 3000)
    session.say(f"It is {name}_said")
    session.prompt("Thanks")
    return session


def listed(session, cwd):
    (folder := projects(Machine.current()) / project_folder(str(cwd))).mkdir(parents=True, exist_ok=True)
    return session.save(folder, EARLIER)


def shown(cli, match):
    words = shlex.split(match["command"])
    assert words[:2] == ["ctxladder", "recall"] or words[:3] == ["ctxladder", "search", "--this-project"]
    return cli(*words[1:]).out


@pytest.fixture
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("exports", [0, 1, 2])
def test_text_is_found_before_a_compaction_and_down_the_lineage_with_no_source(cli, here, client, exports):
    path = worked(client, here).save(here, EARLIER)
    for to in CLIENTS[:exports]:
        exported = export(path, to=to, budget=1_200)
        if read_session(path).lineage:
            Store().forget(read_session(path).id)
        path.unlink()
        path = Path(exported.path)

    def matches(query):
        return cli("search", "--this-project", "--in", path, "--json", query).json["matches"]

    (early,) = matches("TEST_EARLY")
    assert (early["turn"], early["what"].split()[0], early["sessionId"]) == (1, "result", read_session(path).id)
    assert "cat early.log" in early["what"] and "one\ntwo test_early\nthree" in shown(cli, early)
    assert "Find the leak" not in shown(cli, early)
    assert any("row 1\n" in shown(cli, match) and "test_late" in match["text"] for match in matches("test_late"))
    assert any(match["what"].startswith("call") for match in matches('"größe\\n"'))
    assert matches("test_absent") == []


def test_what_is_forgotten_is_not_found(cli, here):
    exported = export(source := worked("claude", here).save(here, EARLIER), budget=1_200)
    source.unlink()
    assert cli("search", "test_early", "--json").json["matches"]
    cli("forget", exported.session_id)
    found = cli("search", "test_early", "--json").json
    assert found["matches"] == [] and found["findings"][0]["code"] == "EARLIER_STORE_GONE"


def test_a_source_is_searched_if_its_export_stored_nothing_but_not_in_another_project(cli, here, tmp_path):
    source = listed(worked("claude", tmp_path), tmp_path)
    moved = export(source, budget=1_200, store=False, cwd=here)
    assert cli("search", "--in", moved.path, "test_early", "--json").json["matches"]
    assert cli("search", "--this-project", "test_early", "--json").json["matches"] == []


def test_a_store_of_the_first_release_is_searched(cli, home):
    path = released_export(home)
    for text in Store().folder.glob("*/*.zst"):
        line = max(Store().recall(text.stem).splitlines()[-20:], key=len)[:80].partition("\\")[0]
        matches = cli("search", "--in", path, "--json", "--limit", "50", "--", line).json["matches"]
        assert any(
            line in cli(*shlex.split(match["command"])[1:]).out for match in matches if "recall" in match["command"]
        )


def test_this_project_reaches_no_other_folder(cli, here, tmp_path):
    listed(worked("claude", here, "ours"), here)
    (tmp_path / "notes.txt").write_text("theirs")
    for name, folder in (("above", tmp_path), ("below", here / "inner"), ("beside", tmp_path / "project2")):
        path = listed(worked("claude", folder, name), folder)
        assert cli("search", "--this-project", f"{name}_said", "--json").json["matches"] == []
        assert cli("search", "--in", path, f"{name}_said", "--json").json["matches"]
        for session in (path, path.stem, shutil.copy(path, here), tmp_path / "notes.txt", tmp_path / "missing.txt"):
            for rest in (["said"], ["--entry", "1"]):
                refused = cli("search", "--this-project", "--in", session, *rest, "--json")
                assert (refused.status, refused.code) == (1, "OTHER_PROJECT")
    assert len(cli("search", "--this-project", "ours_said", "--json").json["matches"]) == 1


def test_a_folder_belongs_to_the_project_above_it_unless_it_is_one_itself(cli, here, monkeypatch):
    listed(worked("claude", here), here)
    (here / "src").mkdir()
    monkeypatch.chdir(here / "src")

    def finds():
        return "It is test_said" in cli("search", "--this-project", "test_said").out

    assert finds()
    listed(worked("claude", here / "src", "inner"), here / "src")
    assert not finds()
    (here / ".git").mkdir()
    assert finds()
    (here / "src/.git").mkdir()
    assert not finds()


def test_an_agents_own_searches_come_last(cli, here):
    session = worked("claude", here)
    session.run("ctxladder search --this-project test_late", "test_late")
    listed(session, here)
    assert "echo" in cli("search", "test_late", "--json").json["matches"][0]["what"]


def test_ten_excerpts_stay_short_and_inert(cli, here):
    (far := here / ("long" * 60)).mkdir()
    out = cli("search", "--in", story("claude").save(far, EARLIER), "deliver webhook order").out
    assert out.count("\nMore: ") == 10 and len(out) < 8_000
    out = cli("search", "--in", hostile().save(here, EARLIER), HOSTILE).out
    assert "pwned" in out and not set(out) & set("\x1b\x07\x9b\u202e\r")


@pytest.mark.parametrize(
    "words", [[], [" "], ["x", "--limit", "0"], ["--entry", "1"], ["x", "--in", "a", "--entry", "1"]]
)
def test_bad_usage(cli, words):
    assert cli("search", *words).status == 2


def test_one_entry_gives_one_hit_and_no_two_hits_show_the_same_text(cli, here):
    session, code = worked("claude", here), "def renew_lease(job):\n    return job.lease + 30"
    session.edit("worker.py", "old", code)
    session.read("worker.py", f"import time\n{code}")
    session.run("cat log", "\n".join(f"renew_lease {number}\n{noise(number, 200)}" for number in range(5)))
    listed(session, here)
    found = [match["text"] for match in cli("search", "renew_lease", "--json").json["matches"]]
    assert len(found) == 2 and sum("job.lease + 30" in text for text in found) == 1


def test_the_output_of_a_call_that_matches_comes_before_a_like_text():
    assert ranked("ruff tar", ["ls", "tar is one", "run ruff", "tar is two"])[1].origin == 3


def test_of_two_like_texts_the_later_comes_first(cli, here):
    session = worked("claude", here)
    for seconds in (30, 60):
        session.say(f"The lease is now {seconds} seconds.")
        session.prompt("Next")
    listed(session, here)
    assert "60" in cli("search", "lease", "seconds", "--json").json["matches"][0]["text"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_hit_has_the_time_of_its_entry_even_after_two_exports(cli, here, client):
    def times(path):
        queries = ("test_early", "test_late", "test_said")
        return [cli("search", "--in", path, query, "--json").json["matches"][0]["at"] for query in queries]

    original = times(path := worked(client, here).save(here, EARLIER))
    assert original == sorted(set(original))
    for to in CLIENTS:
        assert times(path := export(path, to=to, budget=1_200).path) == original


def test_all_searches_every_project_and_says_whose_each_hit_is(cli, here, tmp_path):
    listed(worked("claude", here, "ours"), here)
    listed(worked("claude", tmp_path / "other", "theirs"), tmp_path / "other")
    assert cli("search", "theirs_said", "--json").json["matches"] == []
    assert '(claude, "Find the leak"), turn 2, 20' in cli("search", "--all", "theirs_said").out
    assert cli("search", "--all", "--this-project", "theirs_said", "--json").code == "USAGE"


def test_a_stored_edit_has_its_own_lines_and_comes_back_exactly(cli, here):
    session = worked("claude", here)
    session.edit("worker.py", "old", source_file(1, 40))
    work(session, 12)
    path = session.save(here, EARLIER)
    exported = export(path, budget=1_200)
    command = cli("search", "--in", exported.path, "handler_1_7", "--json").json["matches"][0]["command"]
    assert cli(*command.split()[1:3], "--grep", "def handler_1_7").out == "def handler_1_7(count_1_7):\n"
    restored = export(exported.path, budget=10**6).path
    assert texts(read_session(restored), Kind.CALL) == texts(read_session(path), Kind.CALL)


def test_grep_shows_the_part_around_a_match_and_says_how_to_get_more(cli, here):
    session, line = worked("claude", here), f"{noise(1, 2_200)} NEEDLE {noise(2, 2_200)}"
    session.run("dump", output := "\n".join([line, *(f"hay {number} {noise(number, 9)}" for number in range(300))]))
    exported = export(session.save(here, EARLIER), budget=1_500)
    recall = cli("search", "--in", exported.path, "NEEDLE", "--json").json["matches"][0]["command"].split()[1:3]
    part, advice = cli(*recall, "--grep", "NEEDLE").out.splitlines()
    assert len(part) < 400 and part.strip("…") in line and "NEEDLE" in part
    assert cli(*recall, *re.search(r"--lines \d+", advice)[0].split()).out == f"{line}\n"
    hay, more = [], []
    for _ in range(9):
        page = cli(*recall, "--grep", "^hay", *more).out
        hay += re.findall(r"(?m)^hay (\d+)", page)
        assert len(page) < 8_200
        if not (more := "".join(re.findall(r"add (--lines \S+);", page)).split()):
            break
    assert hay == list(map(str, range(300))) and cli(*recall, "--grep", "^hay", "--no-limit").out.count("hay") == 300
    assert output in cli(*recall).out


def test_of_equal_texts_the_latest_is_shown_and_an_operator_makes_a_difference(cli, here):
    session = worked("claude", here)
    for line in ("retries > 5", "retries <= 5", "retries > 5"):
        session.prompt("Change it")
        session.say(line)
    listed(session, here)
    found = [(match["turn"], match["text"]) for match in cli("search", "retries", "--json").json["matches"]]
    assert found == [(6, "retries > 5"), (5, "retries <= 5")]


def test_a_title_that_ends_in_part_of_a_secret_is_masked(cli, here):
    (session := worked("claude", here)).name("Log in with Zq8vLm2Xw9Rt…")
    session.run("cat .env", "DB_PASSWORD=Zq8vLm2Xw9Rt4Kp7Yh3N")
    listed(session, here)
    assert cli("search", "test_said", "--json").json["matches"][0]["title"].startswith("Log in with [secret")


@pytest.mark.parametrize("to", CLIENTS)
def test_a_secret_in_a_call_that_is_stored_in_lines_is_masked(cli, here, to):
    session = worked("claude", here)
    session.finish(session.call("login", password="Zq8vLm2Xw9Rt4Kp7Yh3N\n", note="needle\nsecond"), "ok")
    session.say("Logged in.")
    work(session, 12)
    exported = export(session.save(here, EARLIER), to=to, budget=1_200)
    command = cli("search", "--in", exported.path, "needle", "--json").json["matches"][0]["command"].split()[1:]
    assert "\nneedle\n" in (text := cli(*command).out) and "Zq8v" not in text
    assert "Zq8v" in cli("reveal", command[1]).out
