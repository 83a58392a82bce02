"""Where ctxladder keeps its own files, and where a repository starts."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path


def data_folder() -> Path:
    return user_data_path("ctxladder", appauthor=False)


def repository_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)


def main_checkout(repository: Path) -> Path:
    """That of a worktree, whose `.git` is a file that points into it. Any other repository is its own."""
    with suppress(OSError, ValueError):
        if (link := repository / ".git").is_file():
            own = Path(os.path.normpath(repository / link.read_text().removeprefix("gitdir:").strip()))
            return own.parents[2] if own.parts[-3:-1] == (".git", "worktrees") else repository
    return repository
