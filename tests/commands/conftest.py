import os
import subprocess
import sys

import pytest


@pytest.fixture
def project(tmp_path):
    """An empty folder outside the checkout."""
    folder = tmp_path / "my project"
    folder.mkdir()
    return folder


@pytest.fixture
def turnkeep(project):
    """Runs a command in the project to its end."""

    def run(*arguments, **env):
        command = [sys.executable, "-m", "turnkeep", *map(str, arguments)]
        return subprocess.run(command, cwd=project, env=os.environ | env, capture_output=True, text=True, timeout=120)

    return run
