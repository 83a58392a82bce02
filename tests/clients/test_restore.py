"""An export is still known, and restored, after the real client has continued or forked it."""

import shlex
from pathlib import Path

import pytest

from ctxladder_core import Kind, Refusal, read_session
from ctxladder_core.usecases.exports import prunable_exports, undo_export
from ctxladder_core.usecases.finding import SessionIndex
from tests.support.exports import codes
from tests.support.home import here
from tests.support.sessions import CLIENTS, EARLIER, export, story, texts

pytestmark = pytest.mark.clients
FORK = {
    "claude": ["-p", "in the fork", "--fork-session", "--resume"],
    "codex": ["exec", "--skip-git-repo-check", "fork"],
}


@pytest.mark.parametrize("to", CLIENTS)
@pytest.mark.parametrize("how", ["continued", "forked"])
def test_a_continued_or_forked_export(clients, tmp_path, to, how):
    source = story("claude", cwd=str(tmp_path)).save(tmp_path, EARLIER)
    results, first = texts(read_session(source), Kind.RESULT), export(source, to=to, budget=3_000)
    source.unlink()
    path = Path(first.path)
    if how == "continued":
        clients.resume(first)
    else:
        words = [clients.programs[to], *FORK[to], first.session_id, *(["in the fork"] if to == "codex" else [])]
        (request,) = clients.run(f"cd {shlex.quote(str(tmp_path))} && {shlex.join(words)} </dev/null")
        assert "ctxladder recall" in str(request)
        (path,) = (listing.location for listing in SessionIndex(here()).listings() if listing.id != first.session_id)
    with pytest.raises(Refusal, match=f"has been {how}"):
        undo_export(first.session_id, here())
    second = export(path, to="claude", budget=10**6)
    assert "RESTORED" in codes(second) and texts(read_session(second.path), Kind.RESULT) == results
    if how == "forked":
        Path(first.path).unlink()
        assert prunable_exports(here()) == []
        path.unlink()
        assert [row.session_id for row in prunable_exports(here())] == [first.session_id]
    assert read_session(second.path).lineage.epoch == 2
