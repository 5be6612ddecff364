"""Convolutions that take their activation or their residual sum with them."""

import torch
from torch import Tensor, nn


class Conv(nn.Conv2d):
    """A size-preserving convolution, followed by a ReLU or added to another tensor."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, *, gain: float = 1.0) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2)
        if self.bias is not None and not self.weight.is_meta:
            nn.init.orthogonal_(self.weight, gain)
            nn.init.zeros_(self.bias)

    def rectified(self, features: Tensor) -> Tensor:
        return torch.relu_(self(features))

    def added_to(self, other: Tensor, features: Tensor) -> Tensor:
        result: Tensor = self(features)
        return result.add_(other)
