"""The picture that `--compare` writes: before on the left, after on the right."""

import math
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from denoisecli import images
from denoisecli.images import colour, convert
from denoisecli.images.picture import Colour, Picture

_COLUMN, _CROP_HEIGHT, _GAP, _CAPTION = 640, 360, 8, 30
_BACKGROUND, _INK, _OUTLINE = (32, 32, 32), (235, 235, 235), (255, 200, 0)

Box = tuple[int, int, int, int]


def write(before: Picture, after: Picture, label: str, stream: BinaryIO) -> None:
    """The whole first frame, reduced to fit, over crops of it at 100%."""
    first = [images.developed(picture).frames[0] for picture in (before, after)]
    sides = [Image.fromarray(convert.for_display(frame, like=first[0])) for frame in first]
    width, height = sides[0].size
    factor = math.ceil(max(width, height) / _COLUMN)
    crops = _crops(sides[0], sides[1]) if factor > 1 else []
    overviews = [side.reduce(factor) for side in sides]
    for number, box in enumerate(crops, start=1):
        left, top, right, bottom = (edge // factor for edge in box)
        draw = ImageDraw.Draw(overviews[0])
        draw.rectangle((left, top, right, bottom), outline=_OUTLINE)
        draw.text((left + 4, top + 2), str(number), _OUTLINE, ImageFont.load_default(16))
    rows = [("whole picture" if crops else "100%", overviews)]
    rows += [(f"crop {n} at 100%", [s.crop(box) for s in sides]) for n, box in enumerate(crops, 1)]
    profile = first[0].metadata.icc
    usable = profile is not None and colour.profile_describes(profile, Colour.RGB)
    _sheet(rows, label).save(stream, "PNG", icc_profile=profile if usable else None)


def _crops(before: Image.Image, after: Image.Image) -> list[Box]:
    """Where most noise went, where most detail is left, and the middle."""
    width, height = min(before.width, _COLUMN), min(before.height, _CROP_HEIGHT)
    lefts = np.linspace(0, before.width - width, min(before.width // width, 8)).astype(int)
    tops = np.linspace(0, before.height - height, min(before.height // height, 8)).astype(int)
    boxes = [(x, y, x + width, y + height) for y in tops.tolist() for x in lefts.tolist()]

    def grey(image: Image.Image, box: Box) -> np.ndarray:
        return np.asarray(image.crop(box).convert("L"), np.float32)

    noisiest = max(boxes, key=lambda box: np.abs(grey(before, box) - grey(after, box)).mean())
    others = [box for box in boxes if box != noisiest] or boxes
    sharpest = max(others, key=lambda box: np.square(np.diff(grey(after, box))).sum())
    left, top = (before.width - width) // 2, (before.height - height) // 2
    return list(dict.fromkeys([noisiest, sharpest, (left, top, left + width, top + height)]))


def _sheet(rows: list[tuple[str, list[Image.Image]]], label: str) -> Image.Image:
    column = max(_COLUMN // 2, *(pair[0].width for _, pair in rows)) + _GAP
    height = sum(pair[0].height + _CAPTION for _, pair in rows) + _GAP
    sheet = Image.new("RGB", (2 * column + _GAP, height), _BACKGROUND)
    draw, font, top = ImageDraw.Draw(sheet), ImageFont.load_default(16), 0
    for caption, pair in rows:
        for left, name, image in zip((_GAP, column + _GAP), ("original", label), pair, strict=True):
            draw.text((left, top + _GAP), f"{name}, {caption}", _INK, font)
            sheet.paste(image, (left, top + _CAPTION))
        top += pair[0].height + _CAPTION
    return sheet
