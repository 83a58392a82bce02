import os
import tempfile
from unittest.mock import patch

import pytest


@pytest.fixture(autouse=True)
def scratch(home, tmp_path, monkeypatch):
    """The demo's sessions and saved plans go into the test's own folder, and its environment ends with the test."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with patch.dict(os.environ):
        yield
