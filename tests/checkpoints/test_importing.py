import pytest
import torch
from torch import nn

from denoisecli.checkpoints import file


def test_batch_norm_is_folded_in(cli, tmp_path):
    torch.manual_seed(0)
    source = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.ReLU()),
        *(nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU()),
        nn.Conv2d(8, 3, 3, padding=1),
    )
    image = torch.rand(2, 3, 12, 14)
    source(image)
    torch.save(source.state_dict(prefix="module.dncnn."), tmp_path / "net.pth")
    assert "blind" in cli("models", "import", "net.pth").err
    imported = file.load(tmp_path / "net.safetensors").network
    torch.testing.assert_close(imported(image), source.eval()(image))
    assert cli("models", "import", "net.pth").refused(1, "--overwrite")
    assert cli("models", "import", "net.pth", "-o", "net.pth", "--overwrite").refused(1, "input")


@pytest.mark.parametrize("state", [nn.Linear(3, 3).state_dict(), nn.Conv2d(13, 8, 3).state_dict()])
def test_other_networks_are_refused(cli, tmp_path, state):
    torch.save(state, tmp_path / "net.pth")
    assert cli("models", "import", "net.pth").refused(1, "not the weights of")


def test_the_published_dncnn_gets_its_published_score(cli, shared):
    imported = cli("models", "import", shared / "peers/dncnn_25.pth", "-o", "m.safetensors")
    assert "sigma 25 only" in imported.err
    scores = cli(
        "eval",
        "--clean",
        shared / "data/test/set12",
        "--sigma",
        25,
        "--model",
        "m.safetensors",
        "--json",
    )
    assert scores.json["psnr"] == pytest.approx(30.44, abs=0.03)
