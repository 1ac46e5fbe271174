import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import mrsql

ROOT = Path(__file__).parents[2]


@pytest.fixture
def db():
    with mrsql.connect(threads=2) as connection:
        yield connection


@pytest.fixture
def tiny():
    """A connection whose batches have a few rows, and whose shuffles spill."""
    with mrsql.connect(threads=2, memory_limit="1MiB") as connection:
        yield connection


@pytest.fixture
def samples(tmp_path, monkeypatch):
    """Works in an empty folder that has the project's sample files."""
    (tmp_path / "testdata").symlink_to(ROOT / "testdata")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def script(tmp_path):
    """Runs Python in a process of its own, which must end well and in silence, and gives what it printed."""

    def run(code):
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(code)]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ, capture_output=True, text=True, timeout=180, check=False
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run
