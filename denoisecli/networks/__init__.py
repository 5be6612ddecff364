"""DnCNN and DRDN, in torch and nothing else."""

import torch

from denoisecli.networks.base import Network
from denoisecli.networks.config import Config, DRDNConfig, PlainConfig
from denoisecli.networks.dncnn import PlainDnCNN, PyramidDnCNN
from denoisecli.networks.drdn import DRDN


def build(config: Config) -> Network:
    """A new network, in the memory layout that convolutions run fastest in."""
    network: Network
    if isinstance(config, DRDNConfig):
        network = DRDN(config)
    elif isinstance(config, PlainConfig):
        network = PlainDnCNN(config)
    else:
        network = PyramidDnCNN(config)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]
