"""The optimisers: Adam, and Muon and SOAP for convolution kernels, which torch lacks."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from denoisecli.networks import Network
from denoisecli.training.recipe import Recipe

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_STEPS_PER_BASIS = 10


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


class KernelSoap(torch.optim.Optimizer):
    """Adam in the eigenbases of the gradient's outputs, inputs and taps (Vyas and others, 2024).

    Pixels are so alike that the layers next to them learn several times slower under plain Adam.
    """

    def __init__(self, kernels: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay, "betas": (0.95, 0.99)})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None:
                    continue
                update = self._update(kernel.grad.flatten(2), self.state[kernel], *group["betas"])
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.view(kernel.shape), alpha=group["lr"])

    @staticmethod
    def _update(gradient: Tensor, state: dict[str, Any], first: float, second: float) -> Tensor:
        if not state:
            state["mean"], state["square"] = torch.zeros_like(gradient), torch.zeros_like(gradient)
            state["covariances"] = [gradient.new_zeros(side, side) for side in gradient.shape]
        state["step"] = step = state.get("step", 0) + 1
        for axis, covariance in enumerate(state["covariances"]):
            rows = gradient.movedim(axis, 0).flatten(1)
            covariance.addmm_(rows, rows.T, beta=second, alpha=1 - second)
        if step < _STEPS_PER_BASIS or step % _STEPS_PER_BASIS == 0:
            state["bases"] = [
                torch.linalg.eigh(covariance.cpu().double()).eigenvectors.to(gradient)
                for covariance in state["covariances"]
            ]
        bases = state["bases"]
        state["mean"].lerp_(gradient, 1 - first)
        state["square"].lerp_(_rotated(gradient, bases).square(), 1 - second)
        mean = _rotated(state["mean"], bases) / (1 - first**step)
        spread = (state["square"] / (1 - second**step)).sqrt() + 1e-12
        # Until the squares catch up with a new basis, a step could be of any size.
        return _rotated((mean / spread).clamp(-1, 1), [basis.T for basis in bases])


def _rotated(tensor: Tensor, bases: list[Tensor]) -> Tensor:
    for basis in bases:
        tensor = torch.tensordot(tensor, basis, dims=([0], [0]))
    return tensor


def make_optimisers(
    network: Network, recipe: Recipe, low_precision: bool
) -> list[torch.optim.Optimizer]:
    """Adam takes whatever the recipe gives to neither Muon nor SOAP."""
    hidden: list[nn.Parameter] = []
    outer: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in network.named_parameters():
        if not parameter.requires_grad:
            continue
        parts = set(name.split("."))
        if parameter.ndim != 4 or "gates" in parts:
            others.append(parameter)
        elif parts & {"head", "coarse_heads", "neighbour_head", "tail"}:
            (outer if recipe.soap_rate else others).append(parameter)
        else:
            (hidden if recipe.muon_rate else others).append(parameter)
    betas = (0.9, 0.99 if recipe.muon_rate else 0.999)
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.Adam(others, recipe.adam_rate, betas, foreach=True)
    ]
    if hidden:
        dtype = torch.bfloat16 if low_precision else torch.float32
        optimisers.append(KernelMuon(hidden, recipe.muon_rate, recipe.weight_decay, dtype))
    if outer:
        optimisers.append(KernelSoap(outer, recipe.soap_rate, recipe.weight_decay))
    return optimisers


def scale_rates(optimisers: Iterable[torch.optim.Optimizer], factor: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = optimiser.defaults["lr"] * factor
