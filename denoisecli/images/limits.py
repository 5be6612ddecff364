"""The largest pictures that are read. Codecs check their headers here before they decode."""

from denoisecli.images.picture import UnsupportedError

MAX_FRAME_PIXELS = 2_000_000_000
MAX_SAMPLES = 8_000_000_000
MAX_FRAMES = 100_000


class Budget:
    """Adds up the frames that one file's headers claim."""

    def __init__(self) -> None:
        self._frames = 0
        self._samples = 0

    def claim(self, width: int, height: int, channels: int, frames: int = 1) -> None:
        if min(width, height, channels, frames) < 1:
            raise ValueError("its header describes an empty picture")
        if width * height > MAX_FRAME_PIXELS:
            raise UnsupportedError(
                f"{width} x {height} pixels is over the limit of {MAX_FRAME_PIXELS:,} in a frame"
            )
        self._frames += frames
        self._samples += width * height * channels * frames
        check_frame_count(self._frames)
        if self._samples > MAX_SAMPLES:
            raise UnsupportedError(
                f"its frames and channels are over the limit of {MAX_SAMPLES:,} samples in a file"
            )


def check_frame_count(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise UnsupportedError(f"it is over the limit of {MAX_FRAMES:,} frames in a file")
