"""Choosing where to compute, and in what precision."""

from contextlib import AbstractContextManager, nullcontext

import torch

from denoisecli.errors import DenoiseError

CPU = torch.device("cpu")


def pick_device(name: str) -> torch.device:
    if name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps") if torch.backends.mps.is_available() else CPU
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise DenoiseError(f"--device {name}: torch finds no such CUDA device here")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise DenoiseError(f"--device {name}: torch finds no Apple GPU here")
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    # ONEDNN_MAX_CPU_ISA can withhold what the CPU has.
    return native and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def working_dtype(device: torch.device) -> torch.dtype:
    """The type in which all convolutions but the first run for denoising."""
    if device.type == "cuda":
        has_tensor_cores = torch.cuda.get_device_capability(device) >= (7, 0)
        return torch.float16 if has_tensor_cores else torch.float32
    return torch.bfloat16 if has_fast_bfloat16(device) else torch.float32


def exact_float32(device: torch.device) -> AbstractContextManager[None]:
    """Left to itself, cuDNN rounds a float32 convolution's input to ten bits."""
    if device.type != "cuda":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


def tile_side(device: torch.device) -> int:
    """On a CPU, larger tiles lose more to page faults than they save in margins."""
    roomy = device.type == "cuda" and torch.cuda.get_device_properties(device).total_memory > 5e9
    return 2000 if roomy else 1000
