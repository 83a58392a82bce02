"""An export and its texts live and die together, whatever is done to them and wherever that is cut short."""

import itertools
import os
import random
import sys
from importlib import import_module
from pathlib import Path

import pytest

from ctxladder_core import CtxladderError, Kind, Store, inspect_session, read_session
from ctxladder_core.base.files import zstd
from ctxladder_core.usecases.exports import list_exports, prunable_exports, prune_exports, undo_export
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.restore import originals_of
from tests.support.api_rules import check_file
from tests.support.exports import codes, everything_recallable, fork
from tests.support.home import here
from tests.support.sessions import CLIENTS, EARLIER, chat, export, texts

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]

STEPS = {"open", "os.mkdir", "os.rename", "os.link", "os.remove", "os.rmdir"}
FINISHED, REFUSED, CUT_SHORT, CRASHED = range(4)
SHARED = "every project has this output\n" * 300


def kill():
    os._exit(CUT_SHORT)


def ctrl_c():
    raise KeyboardInterrupt


def run(action, stop=None, at=0):
    """Do `action` in a child, and call `stop` just before its step number `at` that touches the home folder."""
    originals_of.cache_clear()  # A child would share the place in its open file.
    if child := os.fork():
        outcome = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert outcome in (FINISHED, REFUSED, CUT_SHORT)
        return outcome
    steps, home, outcome = itertools.count(), os.environ["HOME"], CRASHED

    def hook(event, arguments):
        # A folder is emptied by relative names.
        if event in STEPS and str(Path(home, str(arguments[0]))).startswith(home) and next(steps) == at:
            stop()

    try:
        if stop:
            sys.addaudithook(hook)
        action()
        outcome = FINISHED
    except KeyboardInterrupt:
        outcome = CUT_SHORT
    except CtxladderError:
        outcome = REFUSED
    finally:
        os._exit(outcome)


def sessions():
    return {listing.location for listing in SessionIndex(here()).listings()}


def stores():
    return {folder.name for folder in Store().folder.glob("[!.]*")}


class Machine:
    """Two projects, which share one output and have a secret each; and a model of what became of their exports."""

    def __init__(self, folder, home):
        self.home = home
        self.sources = {}
        self.project_of, self.export_of = {}, {}
        """Each session's project, and the export that it is or was forked from."""
        self.project_of_store = {}
        self.broken = set()
        """Exports that were made from a session whose store had already gone."""
        for project, client in zip("AB", CLIENTS, strict=True):
            session = chat(client)
            session.run("cat LICENSE", SHARED)
            session.run("cat .env", "".join(f"SECRET_OF_{project}_{line}\n" for line in range(400)))
            session.prompt(f"go on with {project}")
            self.sources[project] = session.save(folder, EARLIER)
            self.project_of[self.sources[project]] = project

    def export(self, path, to, budget, *interrupt, policy="careful"):
        sessions_before, stores_before = sessions(), stores()
        outcome = run(lambda: export(path, to=to, budget=budget, policy=policy), *interrupt)
        assert outcome != REFUSED
        self.project_of_store |= dict.fromkeys(stores() - stores_before, self.project_of[path])
        made = sessions() - sessions_before
        assert len(made) == 1 or outcome == CUT_SHORT
        for new in made:
            check_file(to, new)
            self.project_of[new], self.export_of[new] = self.project_of[path], read_session(new).id
            assert self.export_of[new] in stores()
            if path in self.export_of and not self.is_whole(path):
                self.broken.add(self.export_of[new])
        return outcome

    def fork(self, path, keeps_lineage):
        forked = fork(path, keeps_lineage)
        self.project_of[forked], self.export_of[forked] = self.project_of[path], self.export_of[path]

    def delete(self, action, export_id, *interrupt):
        others = stores() - {export_id} - self.never_published()
        other_sessions = {path for path in sessions() if export_id not in path.name}
        outcome = run(action, *interrupt)
        assert others <= stores() and other_sessions <= sessions()
        assert outcome != FINISHED or export_id not in stores()
        return outcome

    def undo(self, export_id, force, *interrupt):
        outcome = self.delete(lambda: undo_export(export_id, here(), force), export_id, *interrupt)
        users = [path for path in sessions() if self.export_of[path] == export_id]
        if export_id not in stores():
            assert not any(export_id in path.name for path in users)
        return outcome

    def prune(self, *interrupt):
        needed = stores() & {self.export_of[path] for path in sessions()}
        run(lambda: prune_exports([row.session_id for row in prunable_exports(here())], here()), *interrupt)
        assert needed <= stores()

    def never_published(self):
        return stores() - set(self.export_of.values())

    def is_whole(self, path):
        return self.export_of[path] in stores() - self.broken

    def check(self):
        """No placeholder is dead without a finding, and no store holds another project's secret."""
        for path in sessions():
            if self.is_whole(path):
                recallable = everything_recallable(path)
                wanted = texts(read_session(self.sources[self.project_of[path]]), Kind.RESULT)
                assert all(text in recallable for text in wanted)
            elif "EARLIER_STORE_GONE" not in codes(inspect_session(read_session(path)).report):
                everything_recallable(path)
        for name in stores():
            other = "B" if self.project_of_store[name] == "A" else "A"
            for text in (Store().folder / name).glob("*.zst"):
                assert f"SECRET_OF_{other}".encode() not in zstd.decompress(text.read_bytes())

    def check_tidy(self):
        """Whoever takes the lock next leaves no draft anywhere."""
        list_exports(here())
        assert [path for path in self.home.rglob(".*") if path.name.startswith((".draft", ".ctxladder"))] == []
        assert not list(self.home.rglob("pending"))


@pytest.fixture
def machine(tmp_path, home):
    import_module("filelock")  # Or else every child would.
    return Machine(tmp_path, home)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CTXLADDER_SEEDS", 6))))
def test_any_sequence_of_interrupted_actions(machine, seed):
    dice = random.Random(seed)
    for _ in range(22):
        interrupt = (dice.choice([kill, ctrl_c]), dice.randrange(45)) if dice.random() < 0.5 else ()
        live = sorted(sessions(), key=list(machine.export_of).index)
        stored = sorted(stores(), key=list(machine.project_of_store).index)
        action = dice.choice(["export", "re-export", "re-export", "fork", "forget", "undo", "delete", "prune"])
        if action in ("export", "re-export") or not (live and stored):
            path = dice.choice(live if live and action == "re-export" else list(machine.sources.values()))
            policy = dice.choice(["careful", "classic"])  # The second restores nothing, and so has to inherit.
            machine.export(path, dice.choice(CLIENTS), dice.choice([1_200, 2_000, 3_500]), *interrupt, policy=policy)
        elif action == "fork":
            machine.fork(dice.choice(live), dice.random() < 0.5)
        elif action == "forget":
            export_id = dice.choice(stored)
            machine.delete(lambda name=export_id: Store().forget(name), export_id, *interrupt)
        elif action == "undo":
            machine.undo(dice.choice(stored), dice.random() < 0.5, *interrupt)
        elif action == "delete":
            dice.choice(live).unlink()
        else:
            machine.prune(*interrupt)
        machine.check()
    machine.check_tidy()
    for name in stores():
        Store().forget(name)
    assert list(Store().folder.iterdir()) == []


def test_a_fork_keeps_its_texts_wherever_the_export_of_its_deleted_parent_was_killed(machine):
    for at in itertools.count():
        outcome = machine.export(machine.sources["A"], "claude", 1_500, kill, at)
        for path in sessions():
            forked = fork(path)
            path.unlink()
            machine.check_tidy()
            assert SHARED in everything_recallable(forked)
            forked.unlink()
        if outcome != CUT_SHORT:
            break


@pytest.mark.parametrize("stop", [kill, ctrl_c])
@pytest.mark.parametrize("action", ["export", "re-export", "forget", "undo"])
def test_an_interrupt_at_every_step(machine, action, stop):
    before = machine.sources["A"].read_bytes()
    for at in itertools.count():
        first = machine.sources["A"]
        if action != "export":
            machine.export(first, "claude", 1_500)
            (first,), (export_id,) = sessions(), stores()
        if action == "forget":
            outcome = machine.delete(lambda name=export_id: Store().forget(name), export_id, stop, at)
        elif action == "undo":
            outcome = machine.undo(export_id, False, stop, at)
        else:
            outcome = machine.export(first, "codex", 900, stop, at)
        machine.check()
        machine.check_tidy()
        assert not machine.never_published() and machine.sources["A"].read_bytes() == before
        for name in stores():
            undo_export(name, here(), force=action == "re-export")  # The source of one is the other.
        for path in sessions():
            Path(path).unlink()
        if outcome != CUT_SHORT:
            break
    assert at > 5 and outcome == FINISHED
