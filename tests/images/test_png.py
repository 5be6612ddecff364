import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageSequence, PngImagePlugin

from denoisecli import images
from denoisecli.images.containers import png_chunks
from denoisecli.images.picture import Frame, Picture
from tests.images.pictures import ICC, exif_block, photo, rewrite, save, write


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bits_are_kept(tmp_path, channels):
    pixels = photo(channels, 65535)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    target, _ = rewrite(tmp_path / "a.png")
    assert np.array_equal(imagecodecs.png_decode(target.read_bytes()), pixels)


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_shallow_grey_keeps_its_depth(tmp_path, bits):
    white = 2**bits - 1
    levels = photo(1, white, size=(9, 13))
    write(Picture([Frame.of(levels, declared_white=white)], "PNG"), tmp_path / "a.png")
    target, _ = rewrite(tmp_path / "a.png")
    assert target.read_bytes()[24] == bits
    with Image.open(target) as image:
        assert np.array_equal(np.array(image.convert("L")), levels * (255 // white))


def test_ancillary_chunks_are_kept(tmp_path):
    info = PngImagePlugin.PngInfo()
    info.add_itxt("Title", "港")
    info.add(b"gAMA", (100000).to_bytes(4))
    info.add(b"cICP", bytes([9, 16, 0, 1]))
    source = save(tmp_path / "a.png", pnginfo=info, icc_profile=ICC, exif=exif_block(), dpi=(9, 9))
    before, after = (
        [chunk for chunk in png_chunks.split(path.read_bytes()) if chunk.kind != b"IDAT"]
        for path in (source, rewrite(source)[0])
    )
    assert after == before


def test_a_palette_becomes_true_colour_with_its_transparency(tmp_path):
    Image.fromarray(photo()).quantize(16).save(tmp_path / "a.png", transparency=3)
    with (
        Image.open(tmp_path / "a.png") as before,
        Image.open(rewrite(tmp_path / "a.png")[0]) as new,
    ):
        assert new.mode == "RGBA"
        assert np.array_equal(np.array(new), np.array(before.convert("RGBA")))


def moving_square(path, **options):
    frames = []
    for step in range(4):
        pixels = np.zeros((20, 30, 4), np.uint8)
        pixels[step * 3 : step * 3 + 8, step * 5 : step * 5 + 8] = (60 * step, 200, 90, 255)
        frames.append(Image.fromarray(pixels))
    frames[0].save(path, save_all=True, append_images=frames[1:], **options)
    return path


@pytest.mark.parametrize(("disposal", "blend"), [(0, 0), (0, 1), (1, 1), ([0, 2, 1, 0], 1)])
def test_an_animation_is_read_as_it_is_shown(tmp_path, disposal, blend):
    source = moving_square(tmp_path / "a.png", disposal=disposal, blend=blend)
    shown = imagecodecs.apng_decode(source.read_bytes())
    assert np.array_equal([frame.pixels for frame in images.read(source).frames], shown)


def test_a_poster_stays_outside_the_animation(tmp_path):
    source = moving_square(tmp_path / "a.png", default_image=True, duration=40)
    with Image.open(source) as before, Image.open(rewrite(source)[0]) as after:
        assert after.default_image
        for old, new in zip(*map(ImageSequence.Iterator, (before, after)), strict=True):
            assert np.array_equal(np.array(old), np.array(new))
