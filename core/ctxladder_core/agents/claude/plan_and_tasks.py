"""A session's plan file and task list, which the client keeps outside the transcript.

The plan is `<slug>.md` in the folder of plans, and the records name the slug. The tasks are files in `tasks/<id>/`. An
export gets copies under names made of its own id, so nothing that it does, `undo` included, can reach the source's.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ctxladder_core.agents.claude.home import home
from ctxladder_core.agents.kit.config import Settings
from ctxladder_core.agents.sink import NewSession, ResumeRequest
from ctxladder_core.base.files import make_folders, new_file, reporting_reads, reporting_writes

_PLAN, _TASKS = "source_plan", "source_tasks"
_NAME = re.compile(r"\w[\w-]{0,199}")
_TASK_FILE = re.compile(r"[\w-]+\.json|\.highwatermark")


def locate(request: ResumeRequest) -> dict[str, str]:
    """Where the source has them, as settings of the new session."""
    if not request.at_home:
        return {}
    source, found = request.source, {}
    # A session that is opened by its path may be another account's.
    projects = Path(source.path).parent.parent
    config = projects.parent if projects.name == "projects" else home()
    if _NAME.fullmatch(source.plan_name):
        plans = (folder / f"{source.plan_name}.md" for folder in (_plans(config, source.cwd), config / "plans"))
        if plan := next(filter(_is_plain_file, plans), None):
            found[_PLAN] = str(plan)
    if _NAME.fullmatch(source.id) and os.path.isdir(tasks := config / "tasks" / source.id):  # noqa: PTH112
        found[_TASKS] = str(tasks)
    return found


def slug_field(session: NewSession) -> dict[str, str]:
    """What each record needs for the client to find the copy of the plan."""
    return {"slug": _slug(session.id)} if _PLAN in session.target.settings else {}


@contextmanager
def copied(session: NewSession) -> Iterator[None]:
    """Make the copies. If the block fails, nothing is left of them."""
    settings = session.target.settings
    try:
        if _PLAN in settings:
            plan = _plans(home(), session.cwd) / f"{_slug(session.id)}.md"
            if plan.parent != home() / "plans":
                _write(_pointer(session.id), os.fsencode(plan.parent))
            _copy(Path(settings[_PLAN]), plan)
        for task in Path(settings[_TASKS]).glob("*") if _TASKS in settings else ():
            if _TASK_FILE.fullmatch(task.name) and _is_plain_file(task):
                _copy(task, home() / "tasks" / session.id / task.name)
        yield
    except BaseException:
        with suppress(OSError):
            remove(session.id)
        raise


def remove(session_id: str) -> None:
    if not _NAME.fullmatch(session_id):
        return
    pointer = _pointer(session_id)
    folder = Path(os.fsdecode(pointer.read_bytes())) if pointer.is_file() else home() / "plans"
    (folder / f"{_slug(session_id)}.md").unlink(missing_ok=True)
    pointer.unlink(missing_ok=True)
    shutil.rmtree(home() / "tasks" / session_id, ignore_errors=True)


def _slug(session_id: str) -> str:
    return f"ctxladder-{session_id}"


def _pointer(session_id: str) -> Path:
    """Names the folder of a plan that is in a project. When a session is undone, only its id is known."""
    return home() / "plans" / f".{_slug(session_id)}"


def _plans(config: Path, cwd: str) -> Path:
    """The client takes the setting only if it stays inside the project."""
    with suppress(OSError, ValueError):
        project = Path(os.path.realpath(cwd))
        files = config / "settings.json", project / ".claude/settings.json", project / ".claude/settings.local.json"
        if chosen := Settings.read(*files).text("plansDirectory"):
            folder = Path(os.path.realpath(project / chosen))
            if folder.is_relative_to(project) and project.is_dir():
                return folder
    return config / "plans"


def _is_plain_file(path: Path) -> bool:
    """A link in a project could lead to any file."""
    return os.path.isfile(path) and not os.path.islink(path)  # noqa: PTH113, PTH114  (they never raise)


def _copy(source: Path, copy: Path) -> None:
    with reporting_reads(source):
        data = source.read_bytes()
    _write(copy, data)


def _write(path: Path, data: bytes) -> None:
    with reporting_writes(path):
        make_folders(path.parent)
        with new_file(path) as file:
            file.write(data)
