"""The shapes of the networks, as checkpoints and recipes spell them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class PlainConfig:
    """The published DnCNN: one column of convolutions at full resolution."""

    channels: int = 3
    conditioned: bool = False
    depth: int = 20
    width: int = 64
    batch_norm: bool = True
    kind: Literal["dncnn-plain"] = "dncnn-plain"


@dataclass(frozen=True)
class PyramidConfig:
    """A DnCNN of residual blocks on a U of scales.

    `widths` has one entry for each scale, finest first. `blocks` has one for each stage, down the
    U and up again. `fold` is the side of the pixel square that is folded into channels first.
    """

    channels: int = 3
    conditioned: bool = True
    fold: int = 2
    widths: tuple[int, ...] = (32, 64, 96)
    blocks: tuple[int, ...] = (2, 1, 2, 1, 2)
    kind: Literal["dncnn-pyramid"] = "dncnn-pyramid"


@dataclass(frozen=True)
class DRDNConfig:
    """Gated residual dense blocks on a U of scales; the paper's network has a single scale.

    The pyramid is as in PyramidConfig, and `growths` has one entry for each stage.
    `outer_convs` adds the paper's 3x3 convolution before the blocks and after their fusion.
    With `energy_gates` a gate pools log magnitudes of a strided convolution, not plain values.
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
    kind: Literal["drdn"] = "drdn"


Config = PlainConfig | PyramidConfig | DRDNConfig

PRESETS: dict[str, Config] = {
    "dncnn-paper": PlainConfig(),
    "dncnn-compact": PyramidConfig(),
    "drdn-paper": DRDNConfig(
        fold=1,
        widths=(64,),
        growths=(32,),
        blocks=(20,),
        block_convs=6,
        outer_convs=True,
        energy_gates=False,
    ),
    "drdn-compact": DRDNConfig(),
}
