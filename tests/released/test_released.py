"""Programs written against a release keep working, and what it stored keeps opening."""

import json

import pytest

from tests.released.surface import fingerprints, surface
from tests.support.sessions import FIXTURES

each_release = pytest.mark.parametrize("release", sorted((FIXTURES / "released").iterdir()), ids=lambda path: path.name)


@each_release
def test_every_name_flag_field_and_stored_text_is_still_there(release):
    promised = set(json.loads((release / "surface.json").read_bytes()))
    assert sorted(promised - surface(release)) == []


@each_release
def test_a_plan_for_an_unchanged_session_never_goes_stale(release):
    recorded = json.loads((release / "fingerprints.json").read_bytes())
    assert fingerprints(recorded) == recorded
