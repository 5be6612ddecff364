"""Whole commands against FFDNet's bare forward pass, on the same threads and in the same run.

python -m tests.benchmarks.speed [photo shoot avx2 small deep memory training quality]
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cached_property, partial
from pathlib import Path
from unittest import mock

import cv2
import imagecodecs
import numpy as np
import tifffile
import torch
from PIL import Image

import denoisecli
from denoisecli import images
from denoisecli.cli.main import run
from denoisecli.inference.devices import CPU, has_fast_bfloat16
from denoisecli.training import loop
from denoisecli.training.noise import jpeg, sensor
from tests.benchmarks import quality
from tests.benchmarks.ffdnet import FFDNet
from tests.support import SHARED, photo, save_image, with_noise

REPEATS = 3
# A child's peak memory includes its parent's at the fork, so a small process stands between.
MEASURED = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak * 1024 / 1e9)"""


def fastest(work, repeats=REPEATS):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(work, measured, result):
    print(f"| {work} | {measured} | {result} |", flush=True)


class Bench:
    def __init__(self, folder):
        self.folder = folder

    def python(self, *arguments, repeats=REPEATS):
        """The best time of a new process, and its peak memory in GB."""
        results = []
        for _ in range(repeats):
            shutil.rmtree(self.folder / "out", ignore_errors=True)
            command = [sys.executable, "-c", MEASURED, sys.executable, *map(str, arguments)]
            results.append(tuple(map(float, subprocess.check_output(command).split())))
        return min(results)

    def command(self, source, *options, repeats=REPEATS):
        output = ["-o", f"{self.folder}/out/", "--device", "cpu", "--quiet"]
        return self.python("-m", "denoisecli", source, *output, *options, repeats=repeats)

    def against_ffdnet(self, work, seconds, megapixels):
        row(work, f"{seconds:.2f} s", f"{self.ffdnet * megapixels / seconds:.1f} x FFDNet's speed")

    @cached_property
    def ffdnet(self):
        """Seconds a megapixel at its best input size."""
        best = {}
        for dtype in [torch.float32] + ([torch.bfloat16] if has_fast_bfloat16(CPU) else []):
            network, rates = FFDNet().to(dtype), {}
            for side in (128, 256, 384, 512, 1024):
                batch = torch.rand(1, 3, side, side).to(dtype, memory_format=torch.channels_last)
                rates[side] = fastest(partial(network, batch), 5) / side**2 * 1e6
            side = min(rates, key=rates.get)
            best[dtype], work = rates[side], f"FFDNet's forward pass in {str(dtype)[6:]}"
            row(work, f"{rates[side]:.2f} s a megapixel", f"best at {side} px")
        return best[torch.float32]

    @cached_property
    def clean(self):
        """24 MP of enlarged photos."""
        names = ("astronaut", "coffee", "chelsea", "rocket")
        cells = [cv2.resize(photo(n), (3000, 2000), interpolation=cv2.INTER_CUBIC) for n in names]
        return np.vstack([np.hstack(cells[:2]), np.hstack(cells[2:])])

    @cached_property
    def pixels(self):
        """The same with simulated sensor noise."""
        rng = np.random.default_rng(0)
        bands = (band / np.float32(255) for band in np.split(self.clean, 4))
        return np.vstack([jpeg.to_bytes(sensor.sensor(rng, b, (1e-3, 1e-3))[0]) for b in bands])

    def jpeg(self, name, pixels):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(path, quality=95)
        return path

    @cached_property
    def default(self):
        return self.command(self.jpeg("24.jpg", self.pixels))

    def crops(self, count, side):
        corners = np.random.default_rng(0).integers(0, 4000 - side, (count, 2))
        return [self.pixels[top : top + side, left : left + side] for top, left in corners]

    def photo(self):
        self.against_ffdnet("24 MP JPEG", self.default[0], 24)
        large = "--model drdn-large", "--model dncnn-esure-large --sigma 25"
        for options in ("--sigma 25", "--strength 0.2", "--strength 1", *large):
            seconds, _ = self.command(self.folder / "24.jpg", *options.split())
            self.against_ffdnet(f"the same, `{options}`", seconds, 24)
        seconds, _ = self.command(self.jpeg("white.jpg", with_noise(self.clean, 25)))
        self.against_ffdnet("24 MP JPEG with white noise of sigma 25, no options", seconds, 24)

    def shoot(self):
        for index in range(8):
            self.jpeg(f"shoot/{index}.jpg", np.roll(self.pixels, 500 * index, axis=1))
        seconds, _ = self.command(self.folder / "shoot", repeats=1)
        self.against_ffdnet("a folder of eight 24 MP JPEGs", seconds, 8 * 24)
        if (arw := SHARED / "data/raw/sony_a7r3_iso3200_concert.ARW").exists():
            seconds, peak = self.command(arw, repeats=2)
            megapixels = images.read(arw).frames[0].area / 1e6
            self.against_ffdnet("an 18 MP Sony ARW to a compressed DNG", seconds, megapixels)
            row("peak memory, that ARW", f"{peak:.2f} GB", "")

    def avx2(self):
        """As on a CPU with neither AVX-512 nor bfloat16, FFDNet included."""
        environment = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
        with mock.patch.dict(os.environ, environment):
            script = "from tests.benchmarks.speed import Bench; Bench(None).ffdnet"
            baseline = subprocess.check_output([sys.executable, "-c", script], text=True)
            rate = float(baseline.split("|")[2].split()[0])
            source = self.jpeg("24.jpg", self.pixels)
            for options in ([], ["--sigma", "25"]):
                seconds, _ = self.command(source, *options, repeats=1)
                work = " ".join(["24 MP JPEG, held to AVX2", *options])
                row(work, f"{seconds:.2f} s", f"{24 * rate / seconds:.1f} x FFDNet's speed")

    def small(self):
        for index, crop in enumerate(self.crops(400, 256)):
            self.jpeg(f"many/{index}.jpg", crop)
        self.against_ffdnet(
            "400 JPEGs of 256 x 256", self.command(self.folder / "many")[0], 400 * 256**2 / 1e6
        )
        array = self.crops(1, 1000)[0].copy()
        seconds = fastest(lambda: denoisecli.denoise(array, device="cpu"), 8)
        self.against_ffdnet("`denoisecli.denoise` on 1 MP, called again", seconds, 1)
        importing, _ = self.python("-c", "import torch")
        for work, (seconds, _) in {
            "`denoise --help`": self.python("-m", "denoisecli", "--help"),
            "one 512 x 512 JPEG": self.command(self.jpeg("512.jpg", self.crops(1, 512)[0])),
        }.items():
            row(work, f"{seconds:.2f} s", f"{seconds / importing:.2f} x the time of `import torch`")

    def deep(self):
        fine = np.random.default_rng(0).integers(256, size=self.pixels.shape, dtype=np.uint8)
        deep = self.pixels * np.uint16(256) + fine
        tifffile.imwrite(self.folder / "deep.tif", deep)
        (self.folder / "deep.png").write_bytes(imagecodecs.png_encode(deep, level=1))
        frames = np.stack(self.crops(1000, 155))[..., 1] * np.uint16(16)
        tifffile.imwrite(self.folder / "stack.tif", frames, imagej=True)
        for work, name in {
            "24 MP 16-bit TIFF": "deep.tif",
            "24 MP 16-bit PNG": "deep.png",
            "1,000 16-bit grey frames, 24 MP in all": "stack.tif",
        }.items():
            self.against_ffdnet(work, self.command(self.folder / name, repeats=2)[0], 24)

    def memory(self):
        row("peak memory, 24 MP JPEG", f"{self.default[1]:.2f} GB", "")
        seconds, peak = self.command(
            self.jpeg("240.jpg", np.tile(self.pixels, (5, 2, 1))), repeats=1
        )
        row(
            "peak memory, 240 MP JPEG",
            f"{peak:.2f} GB",
            f"{seconds / self.default[0]:.1f} x the time",
        )

    def training(self):
        for index, crop in enumerate(self.crops(8, 512)):
            save_image(self.folder / f"train/{index}.png", crop)
        spent = dict.fromkeys(("step", "patches", "noise"), 0.0)

        def timed(part, function):
            def call(*arguments):
                start = time.perf_counter()
                result = function(*arguments)
                spent[part] += time.perf_counter() - start
                return result

            return call

        with (
            mock.patch.object(loop.Trainer, "_step", timed("step", loop.Trainer._step)),
            mock.patch.object(
                loop.PatchStream, "__getitem__", timed("patches", loop.PatchStream.__getitem__)
            ),
            mock.patch.object(loop, "make_batch", timed("noise", loop.make_batch)),
            contextlib.redirect_stderr(None),
        ):
            run(
                [
                    "train",
                    "--clean",
                    f"{self.folder}/train",
                    "--steps",
                    "100",
                    "--device",
                    "cpu",
                    "-o",
                    f"{self.folder}/m",
                ]
            )
        whole = spent["step"] + spent["patches"]
        share = (spent["step"] - spent["noise"]) / whole
        row(
            "a DnCNN training step",
            f"{10 * whole:.0f} ms",
            f"{share:.0%} in the network and optimiser",
        )

    def quality(self):
        quality.compare(self.folder)


if __name__ == "__main__":
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print("| work | measured | |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for part in sys.argv[1:] or (
            "photo",
            "shoot",
            "avx2",
            "small",
            "deep",
            "memory",
            "training",
            "quality",
        ):
            getattr(bench, part)()
