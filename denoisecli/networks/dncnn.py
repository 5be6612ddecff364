"""DnCNN: the published column of convolutions, and a compact form on a pyramid."""

from functools import partial

import torch
from torch import Tensor, nn

from denoisecli.networks.base import Network, Region
from denoisecli.networks.config import PhotonConfig, PlainConfig, PyramidConfig
from denoisecli.networks.gate import Gating, Route
from denoisecli.networks.layers import Conv, FirstConv, in_working_precision
from denoisecli.networks.pyramid import Pyramid, picture_head, stage_scales


class PlainDnCNN(Network):
    """Convolution and ReLU in turn, with batch norm on all but the first and the last."""

    config: PlainConfig

    def __init__(self, config: PlainConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.head = FirstConv(config.channels + config.conditioned, width)
        self.body = nn.Sequential()
        for _ in range(config.depth - 2):
            self.body.append(nn.Conv2d(width, width, 3, padding=1, bias=not config.batch_norm))
            if config.batch_norm:
                self.body.append(nn.BatchNorm2d(width))
            self.body.append(nn.ReLU(inplace=True))
        self.tail = Conv(width, config.channels, gain=0.0)

    def margin(self, route: Route | None = None) -> int:
        return self.config.depth

    def find_noise(
        self, noisy: Tensor, condition: Tensor | None, route: Route | Gating | None, wanted: Region
    ) -> Tensor:
        if self.config.conditioned and condition is not None:
            noisy = torch.cat([noisy, condition.view(-1, 1, 1, 1).expand_as(noisy[:, :1])], dim=1)
        features = in_working_precision(self.head(noisy).relu_(), self.tail)
        noise: Tensor = self.tail(self.body(features))
        return noise[..., *wanted].float()


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Conv(width, width)
        self.second = Conv(width, width, gain=0.0)

    def forward(self, features: Tensor) -> Tensor:
        return self.second.fused_forward(
            [self.first.fused_forward([features], relu=True)], plus=features
        )


def residual_stages(config: PyramidConfig | PhotonConfig) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(*(ResidualBlock(config.widths[scale]) for _ in range(count)))
        for count, scale in zip(config.blocks, stage_scales(len(config.widths)), strict=True)
    )


class PyramidDnCNN(Network):
    """DnCNN's residual learning, with most of the work moved to coarser scales."""

    config: PyramidConfig

    def __init__(self, config: PyramidConfig) -> None:
        super().__init__()
        self.config = config
        self.pyramid = Pyramid(config, picture_head(config, config.conditioned, gain=1.5))
        self.stages = residual_stages(config)
        self.stride = self.pyramid.stride
        self._depths = [2 * count for count in config.blocks]

    def margin(self, route: Route | None = None) -> int:
        return self.pyramid.margin(self._depths)

    def find_noise(
        self, noisy: Tensor, condition: Tensor | None, route: Route | Gating | None, wanted: Region
    ) -> Tensor:
        embed = partial(self.pyramid.embed, noisy, condition if self.config.conditioned else None)
        return self.pyramid(embed, lambda index, x: self.stages[index](x), self._depths, wanted)
