"""One self-contained HTML page of an evaluation."""

import base64
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from denoisecli.atomic import atomic_write
from denoisecli.datasets.pixels import as_dtype, as_float
from denoisecli.evaluation import figures
from denoisecli.evaluation.scoring import Sample, table
from denoisecli.networks import Network
from denoisecli.networks.drdn import DRDN

_SIDE = 256
_MOST_CROPS = 24


@dataclass
class Report:
    """Collects centre crops of evenly spaced samples, out of `count` in all."""

    count: int
    _crops: dict[int, list[np.ndarray]] = field(default_factory=dict)

    def add(self, index: int, sample: Sample, output: np.ndarray) -> None:
        if index % -(-self.count // _MOST_CROPS) == 0:
            top, left = (max(0, (side - _SIDE) // 2) for side in output.shape[:2])
            images = (sample.noisy, output, sample.reference)
            self._crops[index] = [as_float(image[top:, left:][:_SIDE, :_SIDE]) for image in images]

    def write(self, path: Path, summary: dict[str, Any], network: Network) -> None:
        charts = {}
        if isinstance(network, DRDN) and network.gate_count:
            pairs = [(noisy, reference) for noisy, _, reference in self._crops.values()]
            routes = [row["blocks_run"] for row in summary["images"]]
            charts = {
                "Skip ratio by block": figures.skips_by_block(routes),
                "Quality against skip ratio, on the crops below": figures.quality_by_skip_ratio(
                    network, pairs
                ),
                "Mean feature map by block": figures.feature_maps(network, pairs[0][0]),
            }
        crops = [
            (summary["images"][index], [_png(crop) for crop in crops])
            for index, crops in self._crops.items()
        ]
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
        pages.filters["data_url"] = lambda png: (
            f"data:image/png;base64,{base64.b64encode(png).decode()}"
        )
        page = pages.get_template("report.html").render(
            summary=summary, table=table(summary), charts=charts, crops=crops
        )
        with atomic_write(path) as stream:
            stream.write(page.encode(errors="replace"))


def _png(image: np.ndarray) -> bytes:
    pixels = as_dtype(image, np.dtype(np.uint8))
    stream = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(stream, "png")
    return stream.getvalue()
