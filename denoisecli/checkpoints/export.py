"""A model as one ONNX file, for any number of images of any size."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
import numpy as np
import onnx
import onnxruntime
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from denoisecli.checkpoints.description import METADATA_KEY
from denoisecli.checkpoints.module import DenoisingModule
from denoisecli.errors import DenoiseError

_OPSET = 18
_TRACED_SIZE = (165, 203)
"""No multiple of any stride, so that the trace takes no short cut."""
_CHECKS = ((64, 96, 1), (37, 50, 2), (3, 5, 1))
_TOLERANCE = 1e-3


class _Signature(nn.Module):
    """The module with its route fixed, and its sigma or boost as a second positional input."""

    def __init__(self, module: DenoisingModule, route: Sequence[bool] | None) -> None:
        super().__init__()
        self.module, self.route = module, module.checked_route(route)
        self.condition = "sigma" if module.takes_sigma else "boost" if module.takes_boost else None

    def forward(self, noisy: Tensor, value: Tensor | None = None) -> Tensor:
        named = {self.condition: value} if self.condition else {}
        clean: Tensor = self.module(noisy, route=self.route, **named)
        return clean

    def example(self, height: int, width: int, conditions: int) -> dict[str, Tensor]:
        """Two images, with a sigma or boost for both or one for each."""
        spec, rng = self.module.spec, torch.Generator().manual_seed(0)
        shape = 2, 1 if spec.data == "raw" else spec.channels, height, width
        inputs = {"noisy": 0.3 + 0.3 * torch.rand(shape, generator=rng)}
        if self.condition:
            scale = 50 if self.module.takes_sigma else 1
            inputs[self.condition] = scale * torch.rand(conditions, generator=rng)
        return inputs


def to_onnx(module: DenoisingModule, route: Sequence[bool] | None = None) -> bytes:
    """The file's content, which has been checked in ONNX Runtime against the module."""
    signature = _Signature(module, route).eval()
    inputs, free = signature.example(*_TRACED_SIZE, conditions=1), torch.export.Dim.DYNAMIC
    with _quiet():
        # The ONNX exporter's own trace allows for empty images, which makes it far slower.
        traced = torch.export.export(
            signature,
            tuple(inputs.values()),
            dynamic_shapes=[{0: free, 2: free, 3: free}, {}][: len(inputs)],
        )
        program = torch.onnx.export(
            traced,
            input_names=list(inputs),
            output_names=["clean"],
            opset_version=_OPSET,
            dynamo=True,
            # The full optimiser takes a tiny constant, which keeps a divisor above 0, for 0.
            optimize=False,
            verbose=False,
        )
        assert program is not None
        onnxscript.optimizer.fold_constants(program.model)
        onnxscript.optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    _name_axes(model.graph)
    _remove_traces(model.graph)
    if module.takes_boost:
        # An input with an initialiser of its name is optional.
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(1, "f4"), "boost"))
    description = msgspec.json.encode(module.description).decode()
    onnx.helper.set_model_props(model, {METADATA_KEY: description})
    content: bytes = model.SerializeToString()
    _check(content, signature)
    return content


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter remarks on torch's internals and on packages that no model here needs."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _name_axes(graph: onnx.GraphProto) -> None:
    for value in (*graph.input, *graph.output):
        axes = value.type.tensor_type.shape.dim
        names = {0: "N", 2: "H", 3: "W"} if len(axes) == 4 else {0: "one_or_N"}
        for index, name in names.items():
            axes[index].dim_param = name


def _remove_traces(graph: onnx.GraphProto) -> None:
    """The exporter notes a Python stack, with its file paths, on every node. The shapes that it
    notes hold for the traced size only."""
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


@torch.no_grad()
def _check(content: bytes, signature: _Signature) -> None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, torch.get_num_threads()
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    for height, width, conditions in _CHECKS:
        inputs = signature.example(height, width, conditions)
        (result,) = session.run(None, {name: value.numpy() for name, value in inputs.items()})
        expected = signature(*inputs.values()).numpy()
        if result.shape != expected.shape or not np.allclose(result, expected, atol=_TOLERANCE):
            raise DenoiseError(
                f"{signature.module.name}: the exported model differs from the original"
                f" at {width}x{height}, so it was not written"
            )
