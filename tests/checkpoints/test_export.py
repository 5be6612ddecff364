import logging
from dataclasses import replace

import numpy as np
import pytest
import torch

import denoisecli
from denoisecli.cli import models
from tests.checkpoints.tiny import TINY_PHOTON, TINY_RAW
from tests.support import ROOT, TINY_DRDN, TINY_PLAIN, TINY_PYRAMID, save_model

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.mark.parametrize(
    ("config", "route", "options"),
    [
        (TINY_PYRAMID, None, {"sigma": 25}),
        (replace(TINY_PLAIN, channels=1, conditioned=True), None, {"sigma": 25}),
        (TINY_PHOTON, None, {}),
        (TINY_RAW, "1011", {}),
        (replace(TINY_DRDN, stripes=True), "0000", {}),
    ],
    ids=["dncnn", "plain", "photon", "raw-drdn", "stripes"],
)
def test_onnx_runtime_agrees_with_torch_at_any_size(tmp_path, monkeypatch, config, route, options):
    # With pytest's handlers on this log, torch spends much of the test describing its tracing.
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])
    path, output = save_model(tmp_path / "m", config), tmp_path / "m.onnx"
    models.export(str(path), output, route)
    assert not any(str(folder).encode() in output.read_bytes() for folder in (ROOT, tmp_path))
    session, network = onnxruntime.InferenceSession(output), denoisecli.load(path)
    channels = session.get_inputs()[0].shape[1]
    extra = {name: np.float32([value]) for name, value in options.items()}
    blocks = route and [digit == "1" for digit in route]
    for count, height, width in ((1, 1, 1), (1, 2, 40), (3, 33, 64), (2, 130, 71)):
        noisy = torch.rand(count, channels, height, width)
        noisy[1:2] = 0
        (result,) = session.run(None, {"noisy": noisy.numpy()} | extra)
        expected = network(noisy, route=blocks, **options).detach()
        np.testing.assert_allclose(result, expected, atol=1e-4, rtol=1e-4, equal_nan=False)


@pytest.mark.parametrize(
    ("output", "route", "words"),
    [("m", None, "is an input"), ("x", "1,0", "has 4 blocks"), ("x", "all", "a 1 or a 0")],
)
def test_wrong_options(tmp_path, output, route, words):
    path = save_model(tmp_path / "m", TINY_DRDN)
    with pytest.raises(denoisecli.DenoiseError, match=words):
        models.export(str(path), tmp_path / output, route, overwrite=True)


def test_a_missing_package_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "find_spec", lambda _: None)
    with pytest.raises(denoisecli.DenoiseError, match=r"\[all\]"):
        models.export("drdn", tmp_path / "m.onnx")
