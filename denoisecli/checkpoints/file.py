"""A network and its description, to and from one safetensors file."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from denoisecli.atomic import atomic_write
from denoisecli.checkpoints.description import METADATA_KEY, Description, read_description
from denoisecli.errors import DenoiseError
from denoisecli.networks import Network, build
from denoisecli.networks.config import Config

_CONFIGS = {config.kind: config for config in get_args(Config)}


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    description: Description


def describe(config: Config) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(config))
    return fields


def parse_config(fields: dict[str, Any]) -> Config:
    """The inverse of `describe`. Raises ValueError on fields that no network has."""
    kind = _CONFIGS.get(str(fields.get("kind")))
    if kind is None:
        raise ValueError(f"unknown architecture {fields.get('kind')!r}")
    if unknown := fields.keys() - kind.__dataclass_fields__.keys():
        raise ValueError(f"{kind.kind} has no setting {min(unknown)!r}")
    try:
        config: Config = msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error
    return config


def save(checkpoint: Checkpoint, path: Path) -> None:
    state = checkpoint.network.state_dict()
    tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
    description = msgspec.structs.replace(checkpoint.description, checksum=_checksum(tensors))
    metadata = {METADATA_KEY: msgspec.json.encode(description).decode()}
    with atomic_write(path) as stream:
        stream.write(safetensors.torch.save(tensors, metadata))


def load(path: Path, name: str | None = None) -> Checkpoint:
    name = name or str(path)
    description = read_description(path, name)
    tensors = safetensors.torch.load(path.read_bytes())
    if _checksum(tensors) != description.checksum:
        raise DenoiseError(f"{name}: the model is damaged: its weights fail their checksum")
    try:
        config = parse_config(description.architecture)
        # Nothing is allocated until the tensors have proved to fit the architecture.
        with torch.device("meta"):
            network = build(config)
        network.load_state_dict(tensors, assign=True)
    except (ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[-1].strip()[:200]
        raise DenoiseError(f"{name}: the weights do not fit their description: {cause}") from error
    return Checkpoint(network.arranged().eval(), description)


def _checksum(tensors: dict[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
