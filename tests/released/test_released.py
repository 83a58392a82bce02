"""Programs that follow a release's manual keep working, and what it stored keeps opening."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released import released
from tests.released.fingerprints import fingerprints
from tests.support.sessions import FIXTURES

pytestmark = pytest.mark.slow

each_release = pytest.mark.parametrize("release", sorted((FIXTURES / "released").iterdir()), ids=lambda path: path.name)


@each_release
def test_every_name_flag_field_and_stored_text_is_still_there(release):
    command = Path(sys.executable).with_name("ctxladder")
    done = subprocess.run([sys.executable, released.__file__, "--command", command, release], capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


@each_release
def test_a_plan_for_an_unchanged_session_never_goes_stale(release):
    recorded = json.loads((release / "fingerprints.json").read_bytes())
    assert fingerprints(recorded) == recorded
