import json
import os
import signal
from dataclasses import dataclass

import pytest
from hypothesis import settings

from denoisecli.cli.main import run
from tests.support import SHARED

# A background job starts with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def pytest_xdist_setupnodes():
    """The tests run in several processes, whose threads would otherwise fight over the cores."""
    os.environ["OMP_NUM_THREADS"] = "1"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, status, words):
        """Whether the command failed with `status` and one line that holds `words`."""
        return self.status == status and self.err.count("\n") == 1 and words in self.err


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Runs `denoise` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))

    def call(*arguments):
        return Outcome(run([str(argument) for argument in arguments]), *capfd.readouterr())

    return call


@pytest.fixture
def short_validation(monkeypatch):
    monkeypatch.setattr("denoisecli.training.validation._BATCHES", 1)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED
