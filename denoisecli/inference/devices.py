"""Choosing where to compute, and in what precision."""

import ctypes
import platform
from functools import cache

import torch

from denoisecli.errors import DenoiseError

CPU = torch.device("cpu")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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
        return torch.cuda.is_bf16_supported(including_emulation=False)
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    # ONEDNN_MAX_CPU_ISA can withhold what the CPU has.
    return native and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


@cache
def reuse_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, to fault it in again."""
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 128 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
