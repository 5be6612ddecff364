"""The optimisers, with a Muon that takes convolution kernels, as `torch.optim.Muon` does not."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from denoisecli.networks import Network
from denoisecli.training.recipe import Recipe

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5


def orthogonalise(matrices: Tensor) -> Tensor:
    """Move the singular values of each matrix in a batch to about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = result @ result.mT
        result = torch.baddbmm(
            result, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), result, beta=a
        )
    return result


class KernelMuon(torch.optim.Optimizer):
    """Steps along the orthogonalised Nesterov momentum of each flattened kernel."""

    def __init__(
        self, kernels: Iterable[nn.Parameter], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike: dict[torch.Size, list[tuple[Tensor, Tensor]]] = defaultdict(list)
            for kernel in group["params"]:
                if kernel.grad is None:
                    continue
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 1 - group["momentum"])
                direction = kernel.grad.lerp(momentum, group["momentum"])
                # In channels-last order, flattening a kernel copies nothing.
                matrix = direction.permute(0, 2, 3, 1).flatten(1).to(self.dtype)
                alike[matrix.shape].append((kernel.permute(0, 2, 3, 1), matrix))
            for (rows, columns), pairs in alike.items():
                updates = orthogonalise(torch.stack([matrix for _, matrix in pairs]))
                rate = group["lr"] * max(1.0, rows / columns) ** 0.5
                for (kernel, _), update in zip(pairs, updates, strict=True):
                    kernel.mul_(1 - group["lr"] * group["weight_decay"])
                    kernel.sub_(update.reshape(kernel.shape), alpha=rate)


def make_optimisers(
    network: Network, recipe: Recipe, low_precision: bool
) -> list[torch.optim.Optimizer]:
    """Adam, and Muon for the hidden convolutions if the recipe gives it a rate."""
    kernels: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in network.named_parameters():
        hidden = parameter.ndim == 4 and not {"head", "tail", "gates"} & set(name.split("."))
        (kernels if hidden and recipe.muon_rate else others).append(parameter)
    betas = (0.9, 0.99 if recipe.muon_rate else 0.999)
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.Adam(others, recipe.adam_rate, betas, foreach=True)
    ]
    if kernels:
        dtype = torch.bfloat16 if low_precision else torch.float32
        optimisers.append(KernelMuon(kernels, recipe.muon_rate, recipe.weight_decay, dtype))
    return optimisers


def scale_rates(optimisers: Iterable[torch.optim.Optimizer], factor: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = optimiser.defaults["lr"] * factor
