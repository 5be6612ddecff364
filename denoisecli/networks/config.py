"""The shapes of the networks, as checkpoints and recipes spell them.

A checkpoint that lacks a field gets its default, so defaults never change.
"""

from dataclasses import dataclass
from typing import Literal

_MOST_LAYERS = 1000


def _check(channels: int, layers: int, *sizes: int) -> None:
    if channels not in (1, 3):
        raise ValueError("channels must be 1 or 3")
    if min(sizes) < 1 or not 0 < layers <= _MOST_LAYERS:
        raise ValueError(f"sizes must be positive, and the layers at most {_MOST_LAYERS}")


def _check_stages(widths: tuple[int, ...], *per_stage: tuple[int, ...]) -> None:
    if any(len(values) != 2 * len(widths) - 1 for values in per_stage):
        raise ValueError("a pyramid of n widths has 2n - 1 stages")


@dataclass(frozen=True)
class PlainConfig:
    """The published DnCNN: one column of convolutions at full resolution."""

    channels: int = 3
    conditioned: bool = False
    depth: int = 20
    width: int = 64
    batch_norm: bool = True
    kind: Literal["dncnn-plain"] = "dncnn-plain"

    def __post_init__(self) -> None:
        _check(self.channels, self.depth, self.width)


@dataclass(frozen=True)
class PyramidConfig:
    """A DnCNN of residual blocks on a U of scales.

    `widths` has one entry for each scale, finest first. `blocks` has one for each stage, down the
    U and up again. `fold` is the side of the pixel square that is folded into channels first.
    With `scaled_skips`, each coarser scale also sets how much of the finer one's skip is kept.
    """

    channels: int = 3
    conditioned: bool = True
    fold: int = 2
    widths: tuple[int, ...] = (32, 64, 96)
    blocks: tuple[int, ...] = (2, 1, 2, 1, 2)
    scaled_skips: bool = False
    kind: Literal["dncnn-pyramid"] = "dncnn-pyramid"

    def __post_init__(self) -> None:
        _check_stages(self.widths, self.blocks)
        _check(self.channels, 2 * sum(self.blocks), self.fold, *self.widths, *self.blocks)


@dataclass(frozen=True)
class PhotonConfig:
    """A grey DnCNN, laid out as in PyramidConfig, whose result follows any gain and offset.

    It can also take `neighbours` frames on each side of the one that it cleans.
    """

    channels: Literal[1] = 1
    neighbours: Literal[2] = 2
    fold: Literal[2] = 2
    widths: tuple[int, ...] = (32, 64, 96)
    blocks: tuple[int, ...] = (2, 2, 2, 1, 2)
    scaled_skips: bool = True
    kind: Literal["dncnn-photon"] = "dncnn-photon"

    def __post_init__(self) -> None:
        _check_stages(self.widths, self.blocks)
        _check(self.channels, 2 * sum(self.blocks), *self.widths, *self.blocks)


@dataclass(frozen=True)
class DRDNConfig:
    """Gated residual dense blocks on a U of scales; the paper's network has a single scale.

    The pyramid is as in PyramidConfig, and `growths` has one entry for each stage.
    `outer_convs` adds the paper's 3x3 convolution before the blocks and after their fusion.
    With `energy_gates` a gate pools log magnitudes of a strided convolution, not plain values.
    Without `gated_ends`, the first and last blocks have no gates and always run.
    With `mosaic`, two more input channels mark the sites that measured red and blue.
    With `boost`, a number from 0 to 1 tells the network to count more of what is doubtful as noise.
    With `stripes`, a small network takes banding out before the pyramid sees the picture.
    """

    channels: int = 3
    fold: int = 2
    widths: tuple[int, ...] = (32, 64, 128)
    growths: tuple[int, ...] = (32, 32, 32, 32, 32)
    blocks: tuple[int, ...] = (1, 2, 3, 2, 1)
    block_convs: int = 2
    outer_convs: bool = False
    gated: bool = True
    energy_gates: bool = True
    gated_ends: bool = True
    global_fusion: bool = True
    scaled_skips: bool = False
    mosaic: bool = False
    boost: bool = False
    stripes: bool = False
    kind: Literal["drdn"] = "drdn"

    def __post_init__(self) -> None:
        _check_stages(self.widths, self.blocks, self.growths)
        layers = self.block_convs * sum(self.blocks)
        _check(self.channels, layers, self.fold, *self.widths, *self.growths)
        if min(self.blocks) < 0:
            raise ValueError("a stage cannot have a negative number of blocks")
        if self.global_fusion and not all(self.blocks):
            raise ValueError("a global fusion needs a block in every stage")
        if self.stripes and (self.mosaic or self.channels != 3):
            raise ValueError("`stripes` needs three channels, and cannot go with `mosaic`")


Config = PlainConfig | PyramidConfig | PhotonConfig | DRDNConfig

PRESETS: dict[str, Config] = {
    "dncnn-paper": PlainConfig(),
    "dncnn-compact": PyramidConfig(blocks=(2, 1, 2, 1, 2), scaled_skips=True),
    "drdn-paper": DRDNConfig(
        fold=1,
        widths=(64,),
        growths=(32,),
        blocks=(20,),
        block_convs=6,
        outer_convs=True,
        energy_gates=False,
    ),
    "drdn-compact": DRDNConfig(
        blocks=(1, 2, 2, 1, 2), gated_ends=False, global_fusion=False, scaled_skips=True
    ),
    "drdn-raw": DRDNConfig(
        widths=(48, 64, 96),
        blocks=(1, 1, 2, 1, 2),
        gated_ends=False,
        global_fusion=False,
        scaled_skips=True,
        mosaic=True,
        boost=True,
    ),
    "dncnn-photon": PhotonConfig(),
}
