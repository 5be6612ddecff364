"""What every network has in common."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoisecli.networks.config import Config
from denoisecli.networks.gate import Route

Region = tuple[slice, slice]


class Network(nn.Module):
    """Maps a batch of noisy images, white at 1, to the noise that it finds in them.

    The caller subtracts the noise, and so can keep the image itself in full precision.
    """

    config: Config
    conditioned: bool = False
    """Whether the network must be told the noise level."""
    stride: int = 1
    """Shifting the input by a multiple of this shifts the output alike."""
    gate_count: int = 0
    """How many blocks a route has, if any can be skipped."""
    block_costs: tuple[float, ...] = ()
    """Each one's share of the blocks' multiply-adds."""

    @property
    def takes_grey(self) -> bool:
        """Weights for Gaussian noise in colour take noise that every channel shares for detail."""
        return self.config.channels == 1 or self.config.kind == "drdn"

    def arranged(self) -> Self:
        """Put the kernels in the memory layout that convolutions run fastest in."""
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def in_bfloat16(self) -> Self:
        """Cast the convolutions, which do the work. The gates' small layers stay exact, and so does
        the first convolution, which must find faint noise on top of the image's brightness."""
        for name, module in self.named_modules():
            if name.endswith("head"):
                module.register_forward_hook(lambda _, __, features: features.bfloat16())
            elif isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.bfloat16()
        return self

    def forward(
        self,
        noisy: Tensor,
        sigma: Tensor | None = None,
        route: Route = None,
        wanted: Region | None = None,
    ) -> Tensor:
        """Grey weights take each colour alone; colour weights see grey in all three channels.

        `sigma`, one for each image, matters to a conditioned network, and `route` to a gated one.
        Outside the rows and columns `wanted`, the result may be left unfinished.
        """
        sigma = sigma if self.conditioned else None
        channels = noisy.shape[1]
        if channels == self.config.channels:
            return self.find_noise(noisy, sigma, route, wanted)
        if channels == 1:
            return self.find_noise(noisy.expand(-1, 3, -1, -1), sigma, route, wanted).mean(
                1, keepdim=True
            )
        planes = noisy.reshape(-1, 1, *noisy.shape[2:])
        sigma = None if sigma is None else sigma.repeat_interleave(channels)
        return self.find_noise(planes, sigma, route, wanted).reshape(noisy.shape)

    def margin(self, route: Sequence[bool] | None = None) -> int:
        """How far around a stride-aligned region the input can affect that region's output."""
        raise NotImplementedError

    def find_noise(
        self, noisy: Tensor, sigma: Tensor | None, route: Route, wanted: Region | None
    ) -> Tensor:
        raise NotImplementedError


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Extend the bottom and right edges; by reflection, so that the noise stays noise."""
    height, width = images.shape[-2:]
    below, beside = -height % multiple, -width % multiple
    if not below and not beside:
        return images
    mode = "reflect" if below < height and beside < width else "replicate"
    return functional.pad(images, (0, beside, 0, below), mode=mode)
