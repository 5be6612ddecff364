"""Starts a larger network from a trained one, so that at first it gives nearly the same result."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from denoisecli.networks import Network
from denoisecli.networks.dncnn import PyramidDnCNN
from denoisecli.networks.drdn import DRDN, DenseBlock
from denoisecli.networks.gate import Gates
from denoisecli.networks.pyramid import Pyramid

_SIZES = {"widths", "growths", "blocks"}
_OPEN = 4.0
"""The logit of a skip that is all but fully kept."""


@torch.no_grad()
def inherit(large: Network, small: Network) -> None:
    """Copy `small`'s weights into `large`, which may be wider, deeper and have more scales.

    New features start random, and nothing that `small` had reads them until training says so.
    Only the compact DRDN and DnCNN can change size, but any network can gain parts such as gates.
    Raises ValueError or RuntimeError if the weights have no place in `large`.
    """
    new, old = asdict(large.config), asdict(small.config)
    changed = {name for name in new if new[name] != old.get(name)}
    if not changed & _SIZES:
        large.load_state_dict(small.state_dict(), strict=False)
    elif others := changed - _SIZES:
        raise ValueError(f"`{min(others)}` cannot change together with the network's size")
    elif len(new["widths"]) < len(old["widths"]):
        raise ValueError("a network cannot lose a scale")
    elif isinstance(large, PyramidDnCNN) and isinstance(small, PyramidDnCNN):
        _inherit_dncnn(large, small)
    elif isinstance(large, DRDN) and isinstance(small, DRDN) and _is_compact(large):
        _inherit_drdn(large, small)
    else:
        raise ValueError("only a compact DRDN or DnCNN can grow")


def _is_compact(network: DRDN) -> bool:
    return not (network.config.outer_convs or network.config.global_fusion)


def _inherit_dncnn(large: PyramidDnCNN, small: PyramidDnCNN) -> None:
    _inherit_pyramid(large.pyramid, small.pyramid)
    new, old = (
        [block for stage in network.stages for block in stage.children()]
        for network in (large, small)
    )
    places = _block_places(large.config.blocks, small.config.blocks)
    for block, place in zip(old, places, strict=True):
        for layer, source in zip(new[place].children(), block.children(), strict=True):
            _copy(layer, source)


def _inherit_drdn(large: DRDN, small: DRDN) -> None:
    _inherit_pyramid(large.pyramid, small.pyramid)
    places = _block_places(large.config.blocks, small.config.blocks)
    for index, block in enumerate(large.blocks):
        assert isinstance(block, DenseBlock)
        if index not in places:
            block.fusion.weight.zero_()
            continue
        source = small.blocks[places.index(index)]
        assert isinstance(source, DenseBlock)
        layers = zip([*block.convs, block.fusion], [*source.convs, source.fusion], strict=True)
        for count, (layer, old_layer) in enumerate(layers, start=1):
            _copy(layer, old_layer, _dense_parts(block)[:count], _dense_parts(source)[:count])
    stages = _stage_places(large.config.blocks, small.config.blocks)
    for boost, stage in zip(small.boosts, stages, strict=False):
        _corner(large.boosts[stage], boost).copy_(boost)
    if large.stripes and small.stripes:
        large.stripes.load_state_dict(small.stripes.state_dict())
    if large.gates and small.gates:
        moves = [
            (large.gated_blocks.index(places[block]), gate)
            for gate, block in enumerate(small.gated_blocks)
            if places[block] in large.gated_blocks
        ]
        _inherit_gates(large.gates, small.gates, moves)


def _dense_parts(block: DenseBlock) -> list[int]:
    """The channels of the block's input, and of what each of its convolutions adds to it."""
    return [len(layer.get_parameter("bias")) for layer in (block.fusion, *block.convs)]


def _inherit_gates(large: Gates, small: Gates, moves: list[tuple[int, int]]) -> None:
    large.lstm.load_state_dict(small.lstm.state_dict())
    large.output.load_state_dict(small.output.state_dict())
    for new, old in moves:
        _copy(large.convs[new], small.convs[old])
        _copy(large.pointwise[new], small.pointwise[old])


def _inherit_pyramid(large: Pyramid, small: Pyramid) -> None:
    for name, layer in small.named_modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            _copy(large.get_submodule(name), layer)
    for up in large.up[len(small.up) :].children():
        for parameter in up.parameters():
            parameter.zero_()
    for skip_scale in large.skip_scales[len(small.skip_scales) :].children():
        skip_scale.get_parameter("weight").zero_()
        skip_scale.get_parameter("bias").fill_(_OPEN)


def _stage_places(new: Sequence[int], old: Sequence[int]) -> list[int]:
    """Where each old stage lies along the new U. The bottom one stays on the way down."""
    return [s if s <= len(old) // 2 else s + len(new) - len(old) for s in range(len(old))]


def _block_places(new: Sequence[int], old: Sequence[int]) -> list[int]:
    """Each old block's index in the new network, given both networks' blocks in each stage.

    New blocks follow the old ones, but for the very last block, which stays last.
    """
    firsts = [0, *accumulate(new)]
    places: list[int] = []
    for stage, count in zip(_stage_places(new, old), old, strict=True):
        if count > new[stage]:
            raise ValueError("a stage cannot lose blocks")
        places += range(firsts[stage], firsts[stage] + count)
    return [*places[:-1], firsts[-1] - 1]


def _copy(
    large: nn.Module, small: nn.Module, new_parts: Sequence[int] = (), old_parts: Sequence[int] = ()
) -> None:
    """Put a layer in a wider one's corner. Its input may be a concatenation of `parts`."""
    new: Tensor = large.get_parameter("weight")
    old: Tensor = small.get_parameter("weight")
    if isinstance(large, nn.ConvTranspose2d):
        new, old = new.transpose(0, 1), old.transpose(0, 1)
    new[: len(old)] = 0
    for new_part, old_part in zip(_split(new, new_parts), _split(old, old_parts), strict=True):
        _corner(new_part, old_part).copy_(old_part)
    bias = small.get_parameter("bias")
    _corner(large.get_parameter("bias"), bias).copy_(bias)


def _split(weight: Tensor, parts: Sequence[int]) -> Iterator[Tensor]:
    bounds = [0, *accumulate(parts or [weight.shape[1]])]
    return (weight[:, start:end] for start, end in pairwise(bounds))


def _corner(large: Tensor, small: Tensor) -> Tensor:
    if any(new < old for new, old in zip(large.shape, small.shape, strict=True)):
        raise ValueError("a layer cannot become narrower")
    return large[tuple(map(slice, small.shape))]
