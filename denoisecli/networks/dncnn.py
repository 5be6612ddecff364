"""DnCNN: the published column of convolutions, and a compact form on a pyramid."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from denoisecli.networks.base import Network, Region
from denoisecli.networks.config import PlainConfig, PyramidConfig
from denoisecli.networks.gate import Route
from denoisecli.networks.layers import Conv
from denoisecli.networks.pyramid import Pyramid, stage_scales


class PlainDnCNN(Network):
    """Convolution and ReLU in turn, with batch norm on all but the first and the last."""

    config: PlainConfig

    def __init__(self, config: PlainConfig) -> None:
        super().__init__()
        self.config, self.conditioned = config, config.conditioned
        width = config.width
        self.head = Conv(config.channels + config.conditioned, width)
        self.body = nn.Sequential()
        for _ in range(config.depth - 2):
            self.body.append(nn.Conv2d(width, width, 3, padding=1, bias=not config.batch_norm))
            if config.batch_norm:
                self.body.append(nn.BatchNorm2d(width))
            self.body.append(nn.ReLU(inplace=True))
        self.tail = Conv(width, config.channels, gain=0.0)

    def margin(self, route: Sequence[bool] | None = None) -> int:
        return self.config.depth

    def find_noise(
        self, noisy: Tensor, sigma: Tensor | None, route: Route, wanted: Region | None
    ) -> Tensor:
        if sigma is not None:
            noisy = torch.cat([noisy, sigma.view(-1, 1, 1, 1).expand_as(noisy[:, :1])], dim=1)
        noise: Tensor = self.tail(self.body(self.head(noisy).relu_()))
        return noise.float()


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Conv(width, width)
        self.second = Conv(width, width, gain=0.0)

    def forward(self, features: Tensor) -> Tensor:
        return self.second.over([self.first.over([features], relu=True)], plus=features)


class PyramidDnCNN(Network):
    """DnCNN's residual learning, with most of the work moved to coarser scales."""

    config: PyramidConfig

    def __init__(self, config: PyramidConfig) -> None:
        super().__init__()
        self.config, self.conditioned = config, config.conditioned
        self.pyramid = Pyramid(config, config.conditioned)
        self.stages = nn.ModuleList(
            nn.Sequential(*(ResidualBlock(config.widths[scale]) for _ in range(count)))
            for count, scale in zip(config.blocks, stage_scales(len(config.widths)), strict=True)
        )
        self.stride = self.pyramid.stride
        self._depths = [2 * count for count in config.blocks]

    def margin(self, route: Sequence[bool] | None = None) -> int:
        return self.pyramid.margin(self._depths)

    def find_noise(
        self, noisy: Tensor, sigma: Tensor | None, route: Route, wanted: Region | None
    ) -> Tensor:
        noise: Tensor = self.pyramid(
            noisy, lambda index, x: self.stages[index](x), self._depths, wanted, sigma
        )
        return noise
