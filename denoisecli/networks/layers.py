"""The convolutions that the networks are made of."""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn import functional


class Conv(nn.Conv2d):
    """A size-preserving convolution that starts orthogonal."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, *, gain: float = 1.0) -> None:
        super().__init__(inputs, outputs, size, padding=size // 2)
        if self.bias is not None and not self.weight.is_meta:
            nn.init.orthogonal_(self.weight, gain)
            nn.init.zeros_(self.bias)


class Fusion(Conv):
    """A point-wise convolution over the concatenation of several tensors, which is never built."""

    def __init__(self, inputs: int, outputs: int, *, gain: float) -> None:
        super().__init__(inputs, outputs, 1, gain=gain)

    def over(self, parts: Sequence[Tensor]) -> Tensor:
        """A part that is repeated, as a skipped block's output is, is read only once."""
        slices = self.weight.split([part.shape[1] for part in parts], dim=1)
        result = None
        for _, same in groupby(zip(parts, slices, strict=True), lambda pair: id(pair[0])):
            (part, *_), weights = zip(*same, strict=True)
            term = functional.conv2d(
                part, reduce(torch.add, weights), self.bias if result is None else None
            )
            result = term if result is None else result.add_(term)
        assert result is not None
        return result
