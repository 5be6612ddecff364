import os
import subprocess
import sys
import threading

import pytest
import safetensors.torch
import torch
from huggingface_hub.errors import XetDownloadError

from denoisecli.checkpoints.hub import Address
from denoisecli.checkpoints.locate import shipped_folder
from denoisecli.errors import UsageError
from tests.checkpoints.stand_in_hub import TOKEN, Repository, StandInHub
from tests.conftest import Outcome
from tests.support import ROOT, TINY_DRDN, save_image, save_model, scenes


@pytest.fixture
def hub():
    with StandInHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(hub, tmp_path):
    """A process for each command, since the Hub's client reads its settings on import."""
    clean = {
        key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))
    }
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "PYTHONPATH": str(ROOT)}
    settings |= {
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
        "NO_PROXY": "127.0.0.1",
    }

    def call(*arguments, **environment):
        command = [sys.executable, "-m", "denoisecli", *map(str, arguments)]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=clean | settings | environment,
            capture_output=True,
            text=True,
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    return call


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("hf://a/b", Address("a/b")),
        ("hf://a/b@v1/sub/x.safetensors", Address("a/b", "v1", "sub/x.safetensors")),
        ("hf://a/b@refs/pr/3", Address("a/b", "refs/pr/3")),
    ],
)
def test_addresses(text, address):
    assert Address.parse(text) == address == Address.parse(str(address))


def test_an_address_needs_an_owner():
    with pytest.raises(UsageError, match="hf://owner/name"):
        Address.parse("hf://name")


def test_push_pull_and_use_offline(hub, client, tmp_path):
    (tmp_path / "secret-folder").mkdir()
    model = save_model(tmp_path / "secret-folder/secret.safetensors", TINY_DRDN)
    assert client("models", "push", model, "hf://me/mine", HF_TOKEN=TOKEN).status == 0
    repository = hub.repositories["me/mine"]
    assert repository.private
    assert repository.files.keys() == {"model.safetensors", "README.md"}
    assert not any(b"secret" in content for content in repository.files.values())

    assert client("models", "pull", "hf://me/mine@v1").refused(1, "private")
    assert client("models", "pull", "hf://me/mine@v1", HF_TOKEN=TOKEN).status == 0
    assert "hf://me/mine@v1" in client("models").out
    hub.shutdown()
    hub.server_close()
    save_image(tmp_path / "a.png", scenes()[0])
    assert client("a.png", "--model", "hf://me/mine@v1", "--json").json["status"] == "done"
    assert client("models", "pull", "hf://me/mine@v1", HF_HUB_OFFLINE="1").status == 0
    assert client("models", "pull", "hf://me/other", HF_HUB_OFFLINE="1").refused(1, "offline")


def test_a_shipped_folder_is_pushed_as_it_is(hub, client):
    folder = shipped_folder("drdn")
    assert client("models", "push", folder, "hf://me/x", "--public", HF_TOKEN=TOKEN).status == 0
    assert hub.repositories["me/x"] == Repository(
        False, {p.name: p.read_bytes() for p in folder.iterdir()}
    )


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("hf://me/missing", "no such repository"),
        ("hf://me/empty", "holds no denoise model"),
        ("hf://me/empty@v9", "no revision v9"),
        ("hf://me/foreign", "hf://me/foreign: a safetensors file, but not a denoise model"),
    ],
)
def test_each_failure_has_its_own_line(hub, client, address, words):
    foreign = {"model.safetensors": safetensors.torch.save({"w": torch.ones(1)})}
    hub.repositories |= {"me/empty": Repository(), "me/foreign": Repository(files=foreign)}
    assert client("models", "pull", address).refused(1, words)


@pytest.mark.parametrize("kind", [RuntimeError, XetDownloadError])
def test_a_failed_xet_transfer_is_one_line(cli, monkeypatch, kind):
    def download(*_, **__):
        raise kind("Data processing error: CAS service error\nCaused by: a timeout")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert cli("models", "pull", "hf://me/mine").refused(1, "CAS service error")


def test_pushing_needs_a_login(client):
    assert client("models", "push", "drdn", "hf://me/x").refused(1, "write token")
