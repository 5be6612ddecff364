"""Frames to and from Pillow, for the formats that have eight bits a sample."""

import numpy as np
from PIL import Image, ImageSequence

from denoisecli.images import samples
from denoisecli.images.picture import Frame, Metadata

# Pillow refuses far smaller pictures than `limits` allows, and those limits are checked first.
Image.MAX_IMAGE_PIXELS = None


def decode(image: Image.Image, metadata: Metadata) -> list[Frame]:
    """Every frame as it is displayed, in RGB, with alpha if any frame needs it."""
    frames = []
    for each in ImageSequence.Iterator(image):
        pixels = np.array(each.convert("RGBA" if each.has_transparency_data else "RGB"))
        frames.append(
            Frame.of(pixels, milliseconds=each.info.get("duration", 0), metadata=metadata)
        )
    if any(frame.alphas for frame in frames):
        return [samples.with_alpha(frame) for frame in frames]
    return frames


def to_image(frame: Frame) -> Image.Image:
    return Image.fromarray(samples.squeezed(frame.pixels))
