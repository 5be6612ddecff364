import numpy as np
import pytest
from PIL import Image, ImageSequence
from PIL.JpegImagePlugin import get_sampling

from denoisecli import images
from denoisecli.images.containers import jpeg_segments as segments
from tests.images.pictures import ICC, XMP, encoded, exif_block, photo, psnr, rewrite, save


def tables(path):
    with Image.open(path) as image:
        return np.array([image.quantization[layer[3]] for layer in image.layer])


def metadata_segments(path):
    return [each for each in segments.header(path.read_bytes())[0] if each.is_metadata]


def test_metadata_segments_are_kept_byte_for_byte(tmp_path):
    tags = {"exif": exif_block(), "icc_profile": ICC * 200, "xmp": XMP, "comment": b"hello"}
    source = save(tmp_path / "a.jpg", dpi=(300, 240), **tags)
    target, dropped = rewrite(source)
    assert metadata_segments(target) == metadata_segments(source)
    assert not dropped


@pytest.mark.parametrize("quality", [40, 95, 99])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_no_coarser_than_the_source_or_quality_95(tmp_path, quality, subsampling):
    source = save(tmp_path / "a.jpg", quality=quality, subsampling=subsampling, progressive=True)
    finest = tables(save(tmp_path / "b.jpg", quality=max(quality, 95)))
    target, _ = rewrite(source)
    assert np.array_equal(tables(target), finest)
    with Image.open(target) as image:
        assert get_sampling(image) == subsampling


def test_quality_overrides_the_source(tmp_path):
    target, _ = rewrite(save(tmp_path / "a.jpg", quality=98), quality=60)
    assert np.array_equal(tables(target), tables(save(tmp_path / "b.jpg", quality=60)))


def test_cmyk_stays_cmyk_and_is_not_inverted(tmp_path):
    ink = photo(4) // 2
    Image.frombytes("CMYK", (64, 48), ink.tobytes()).save(tmp_path / "a.jpg", quality=98)
    assert psnr(images.read(tmp_path / "a.jpg").frames[0].pixels, ink, 255) > 40
    with Image.open(rewrite(tmp_path / "a.jpg")[0]) as image:
        assert image.mode == "CMYK"
        assert psnr(np.array(image), ink, 255) > 40


def test_both_views_of_a_stereo_pair_are_frames(tmp_path):
    views = [Image.fromarray(photo()), Image.fromarray(255 - photo())]
    views[0].save(tmp_path / "a.mpo", save_all=True, append_images=views[1:], quality=60)
    frames = images.read(tmp_path / "a.mpo").frames
    with Image.open(rewrite(tmp_path / "a.mpo")[0]) as image:
        written = [np.array(each) for each in ImageSequence.Iterator(image)]
    assert len(frames) == len(written) == 2
    assert all(psnr(a, b.pixels, 255) > 35 for a, b in zip(written, frames, strict=True))


@pytest.mark.parametrize("size", [(12, 16), (48, 64)])
def test_a_gain_map_is_kept_and_still_indexed(tmp_path, size):
    gain = Image.fromarray(photo(1, size=size))
    gain.encoderinfo = {"xmp": b'<x xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"/>'}
    source = save(tmp_path / "a.jpg", format="MPO", save_all=True, append_images=[gain])
    stored = source.read_bytes()[segments.Index(source.read_bytes()).starts[1] :]
    target, _ = rewrite(source)
    assert target.read_bytes().endswith(stored)
    with Image.open(target) as image:
        assert image.mpinfo[0xB002][0]["Size"] == target.stat().st_size - len(stored)
        image.seek(1)
        assert np.array(image).shape == size
    assert rewrite(source, ".png")[1] == ["the gain map"]


def test_a_motion_photos_video_stays_at_the_end(tmp_path):
    video = b"\0\0\0\x18ftypmp42" + bytes(range(256))
    (tmp_path / "a.jpg").write_bytes(encoded(photo(), "JPEG") + video)
    assert rewrite(tmp_path / "a.jpg")[0].read_bytes().endswith(b"\xff\xd9" + video)
