"""The DRDN paper's figures, drawn for the model and the images at hand."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from denoisecli.evaluation.metrics import psnr, ssim
from denoisecli.networks.drdn import DRDN
from denoisecli.networks.gate import Gating


def skips_by_block(routes: Sequence[Sequence[bool]]) -> bytes:
    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.subplots()
    skipped = 1 - np.mean(routes, axis=0)
    axes.bar(np.arange(1, len(skipped) + 1), skipped)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="block", ylabel="share of images that skip it", ylim=(0, 1))
    return _png(figure)


@torch.no_grad()
def quality_by_skip_ratio(network: DRDN, crops: Sequence[tuple[np.ndarray, np.ndarray]]) -> bytes:
    """From the threshold alone, on (noisy, reference) crops, without the strength's blending."""
    points = []
    for threshold in np.linspace(0, 1, 11):
        scores = []
        for noisy, reference in crops:
            gating = Gating(threshold)
            noise = network(_tensor(noisy, network), route=gating)[0].permute(1, 2, 0).numpy()
            output = (noisy - noise[: noisy.shape[0], : noisy.shape[1]]).clip(0, 1)
            skipped = 1 - torch.cat(gating.decisions).mean().item()
            scores.append((skipped, psnr(output, reference), ssim(output, reference)))
        points.append(np.mean(scores, axis=0))
    skip_ratios, *curves = np.transpose(points)
    figure = Figure(figsize=(8, 3), layout="constrained")
    for axes, curve, label in zip(
        figure.subplots(1, 2), curves, ("PSNR (dB)", "SSIM"), strict=True
    ):
        axes.plot(skip_ratios, curve, marker="o")
        axes.set(xlabel="skip ratio", ylabel=label)
    return _png(figure)


@torch.no_grad()
def feature_maps(network: DRDN, noisy: np.ndarray) -> bytes:
    """The mean over channels of each block's output, with every block running."""
    maps: list[torch.Tensor] = []
    hooks = [
        block.register_forward_hook(lambda _, __, output: maps.append(output[0].mean(dim=0)))
        for block in network.blocks
    ]
    try:
        network(_tensor(noisy, network))
    finally:
        for hook in hooks:
            hook.remove()
    rows = -(-len(maps) // 5)
    figure = Figure(figsize=(9, 2 * rows), layout="constrained")
    for number, values in enumerate(maps, start=1):
        axes = figure.add_subplot(rows, 5, number, title=f"block {number}", xticks=[], yticks=[])
        axes.imshow(values.numpy())
    return _png(figure)


def _tensor(image: np.ndarray, network: DRDN) -> torch.Tensor:
    """Padded to the least size that the gates can look at."""
    padding = [(0, max(0, 3 * network.pyramid.stride - side)) for side in image.shape[:2]]
    return torch.from_numpy(np.pad(image, [*padding, (0, 0)], "symmetric")).permute(2, 0, 1)[None]


def _png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110)
    return stream.getvalue()
