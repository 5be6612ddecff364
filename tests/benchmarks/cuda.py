"""The CUDA table of docs/speed.md.

python -m tests.benchmarks.cuda
"""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import torch

import denoisecli
from tests.benchmarks.ffdnet import FFDNet
from tests.benchmarks.speed import Bench, fastest, row

MODELS = {"drdn": None, "drdn-large": None, "dncnn-esure": 25, "dncnn-esure-large": 25}
FILES = 24


def finished(work):
    work()
    torch.cuda.synchronize()


def ffdnet():
    """Its input and its result stay on the GPU."""
    for dtype in (torch.float32, torch.float16):
        batch = torch.rand(1, 3, 2000, 2000, device="cuda", dtype=dtype)
        seconds = fastest(partial(finished, partial(FFDNet().to(batch), batch)), 5)
        row(f"FFDNet's forward pass in {str(dtype)[6:]}, 24 MP", f"{6 * seconds:.3f} s", "")


def calls(bench):
    for model, sigma in MODELS.items():
        call = partial(denoisecli.denoise, model=model, sigma=sigma, device="cuda")
        large, small = (
            fastest(partial(call, pixels)) for pixels in (bench.pixels, bench.pixels[:1000, :1000])
        )
        row(f"`denoisecli.denoise` with `{model}`", f"{large:.3f} s", f"{small:.3f} s on 1 MP")


def commands(bench):
    first = bench.jpeg("shoot/0.jpg", bench.pixels)
    for index in range(1, FILES):
        shutil.copy(first, first.with_stem(str(index)))
    for work, source in {"a 24 MP JPEG": first, f"a folder of {FILES}": first.parent}.items():
        output = "-o", f"{bench.folder}/out/", "--device", "cuda", "--quiet"
        seconds, _ = bench.python("-m", "denoisecli", source, *output, repeats=1)
        row(f"the command on {work}", f"{seconds:.1f} s", "")


if __name__ == "__main__":
    print(f"torch {torch.__version__}, {torch.cuda.get_device_name()}\n")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        ffdnet()
        calls(bench)
        commands(bench)
