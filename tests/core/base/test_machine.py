import sys
from itertools import count

import pytest
from platformdirs import macos, unix

from ctxladder_core.base.machine import Machine, once_per_pass


@pytest.mark.parametrize(("system", "folders"), [("linux", unix.Unix), ("darwin", macos.MacOS)])
@pytest.mark.parametrize("named", ["", "relative", "/elsewhere"])
def test_our_folders_are_where_each_release_has_had_them(monkeypatch, system, folders, named):
    monkeypatch.setattr(sys, "platform", system)
    for variable in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, named)
    machine, usual = Machine.current(), folders("ctxladder", appauthor=False)
    assert (machine.data_folder, machine.cache_folder) == (usual.user_data_path, usual.user_cache_path)


def test_a_pass_looks_once_and_the_next_looks_again(tmp_path):
    counter, machine = count(), Machine.inside(tmp_path)
    look = once_per_pass(lambda machine, name: next(counter))
    first, second = machine.for_one_pass(), machine.for_one_pass()
    answers = look(first, "a"), look(first.for_one_pass(), "a"), look(first, "b"), look(second, "a")
    assert answers == (0, 0, 1, 2) and look(machine, "a") != look(machine, "a")


def test_a_command_works_in_a_folder_that_has_been_deleted(cli, tmp_path, monkeypatch):
    (folder := tmp_path / "gone").mkdir()
    monkeypatch.chdir(folder)
    folder.rmdir()
    assert cli("list").status == 0
