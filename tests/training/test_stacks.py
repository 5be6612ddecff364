import numpy as np
import tifffile

from denoisecli.checkpoints import file
from denoisecli.training.recipe import Stacks
from denoisecli.training.sources import Loader
from denoisecli.training.store import Store
from tests.support import photo, save_image


def test_every_frame_is_learned_from_and_no_target_is_among_its_inputs(tmp_path):
    """Each frame holds its own number."""
    movie = np.arange(30, dtype=np.uint8)[:, None, None] * np.ones((32, 48), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", movie, imagej=True, metadata={"axes": "TYX"})
    source, _ = Loader(tmp_path, Store(tmp_path), True, 0, print).load(Stacks(folders=["."]))
    rng = np.random.default_rng(0)
    drawn = np.array([source.draw(rng, 24).layers[:, 0, 0, 0] for _ in range(600)])
    numbers = np.rint(drawn * 255)
    assert set(numbers[:, 0]) == set(range(30))
    assert (np.abs(numbers[:, -1] - numbers[:, 0]) == 1).all()
    assert (numbers[:, :-1] != numbers[:, -1:]).all()
    assert (numbers[:, 1:-1] != numbers[:, :1]).any()


def test_stacks_alone_train_the_photon_model(cli, tmp_path, short_validation):
    (tmp_path / "movies").mkdir()
    movie = np.random.default_rng(0).poisson(5, (4, 2, 64, 96)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "movies/a.tif", movie, imagej=True, metadata={"axes": "TCYX"})
    assert cli("train", "--noisy", "movies", "--steps", 2, "-o", "m").status == 0
    description = file.load(tmp_path / "m").description
    assert description.spec.neighbours == 2
    assert description.training.method.startswith("Noise2Noise")
    save_image(tmp_path / "movies/b.png", photo())
    assert cli("train", "--noisy", "movies", "-o", "n").refused(1, "is not a stack")
