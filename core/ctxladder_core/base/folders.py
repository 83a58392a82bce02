"""Where ctxladder keeps its own files, and where a repository starts."""

import os
from pathlib import Path

from platformdirs import user_data_path


def data_folder() -> Path:
    return user_data_path("ctxladder", appauthor=False)


def repository_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)
