"""Which files a project shares with everyone who has it."""

import os
from pathlib import Path

from ctxladder_core.base.folders import repository_of

_PERSONAL_ENDINGS = (".local.md", ".override.md")


def is_shared(path: Path, cwd: Path) -> bool:
    """By its name, its place and what Git ignores. A home folder may be a repository too, and is no project."""
    real, home, root = (Path(os.path.realpath(each)) for each in (path, Path.home(), repository_of(cwd) or cwd))
    project = Path(os.path.realpath(cwd)) if home.is_relative_to(root) else root
    is_only_in_the_home = real.is_relative_to(home) and home.is_relative_to(project)
    if path.name.endswith(_PERSONAL_ENDINGS) or not real.is_relative_to(project) or is_only_in_the_home:
        return False
    return not _is_ignored(real, project)


def _is_ignored(path: Path, project: Path) -> bool:
    """The last list that has a word on it decides."""
    from pathspec import GitIgnoreSpec  # Every start would wait for it.

    everywhere = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    lists = [(project, everywhere), (project, project / ".git/info/exclude")]
    lists += [(folder, folder / ".gitignore") for folder in reversed(path.parents) if folder.is_relative_to(project)]
    is_ignored = False
    for folder, file in (each for each in lists if os.path.isfile(each[1])):  # noqa: PTH113  (it never raises)
        try:
            spec = GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "replace").splitlines())
        except (OSError, ValueError):
            continue
        verdict = spec.check_file(path.relative_to(folder)).include
        is_ignored = is_ignored if verdict is None else verdict
    return is_ignored
