"""PSNR against time for several denoisers, on colour photos with Gaussian noise of sigma 25."""

import importlib.util
import time
from functools import partial

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure

import denoisecli
from denoisecli.checkpoints import file
from denoisecli.checkpoints.importing import import_dncnn
from denoisecli.images import read_pixels
from tests.benchmarks.ffdnet import FFDNet
from tests.support import ROOT, SHARED, psnr, with_noise

PLOT = ROOT / "docs/images/quality-against-time.png"


def denoisers(folder):
    ffdnet, dncnn = FFDNet(), folder / "dncnn.safetensors"
    file.save(import_dncnn(SHARED / "peers/dncnn_color_blind.pth"), dncnn)
    paper = file.load(dncnn).network

    def through(network):
        @torch.inference_mode()
        def call(noisy):
            return (
                255
                * network(torch.tensor(noisy)[None].permute(0, 3, 1, 2) / 255)[0]
                .permute(1, 2, 0)
                .numpy()
            )

        return call

    ours = partial(denoisecli.denoise, device="cpu")
    methods = {
        "denoise --sigma 25": partial(ours, sigma=25),
        "dncnn-esure-large, --sigma 25": partial(ours, sigma=25, model="dncnn-esure-large"),
        "denoise, blind": ours,
        "drdn-large, blind": partial(ours, model="drdn-large"),
        "FFDNet": through(ffdnet),
        "DnCNN, blind": through(lambda noisy: noisy - paper(noisy)),
        "OpenCV non-local means": lambda noisy: cv2.fastNlMeansDenoising(noisy, h=18),
    }
    if importlib.util.find_spec("bm3d"):
        import bm3d

        methods["BM3D"] = lambda noisy: bm3d.bm3d_rgb(noisy.astype(float), 25)
    return methods


def compare(folder):
    if not SHARED.is_dir():
        print("\nThe quality table needs CBSD68 and the published weights in ../shared.")
        return
    photos = [
        read_pixels(path)[:-1, :-1] for path in sorted(SHARED.glob("data/test/cbsd68/*"))[::12]
    ]
    noisy = [with_noise(clean, 25) for clean in photos]
    megapixels = sum(clean.size for clean in photos) / 3e6
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    print("\n| method | PSNR | seconds a megapixel |\n|---|---|---|")
    for name, method in denoisers(folder).items():
        method(noisy[0][:64, :64])
        start = time.perf_counter()
        outputs = [method(image) for image in noisy]
        rate = (time.perf_counter() - start) / megapixels
        score = np.mean(
            [
                psnr(out.clip(0, 255).round(), clean)
                for out, clean in zip(outputs, photos, strict=True)
            ]
        )
        print(f"| {name} | {score:.2f} | {rate:.2f} |", flush=True)
        axes.plot(rate, score, "o", label=name)
    axes.set(xscale="log", xlabel="seconds a megapixel", ylabel="PSNR (dB)")
    axes.legend()
    figure.savefig(PLOT, dpi=110)
