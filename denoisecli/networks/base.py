"""What every network has in common."""

from torch import Tensor, nn
from torch.nn import functional

from denoisecli.networks.config import Config


class Network(nn.Module):
    """Maps a batch of noisy images, white at 1, to the noise that it finds in them.

    The caller subtracts the noise, and so can keep the image itself in full precision.
    """

    config: Config
    conditioned: bool = False
    """Whether the network must be told the noise level."""
    stride: int = 1
    """Shifting the input by a multiple of this shifts the output alike."""
    margin: int
    """How many pixels away the input can still affect an output pixel."""


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Extend the bottom and right edges; by reflection, so that the noise stays noise."""
    height, width = images.shape[-2:]
    below, beside = -height % multiple, -width % multiple
    if not below and not beside:
        return images
    mode = "reflect" if below < height and beside < width else "replicate"
    return functional.pad(images, (0, beside, 0, below), mode=mode)
