import numpy as np
import pytest

from denoisecli.datasets.checks import usable_pairs
from denoisecli.datasets.pairs import pair_up
from denoisecli.datasets.scenes import fingerprint, group_scenes
from denoisecli.errors import DenoiseError
from tests.support import photo, rms, save_image, scenes, with_noise

SIDD = "Data/0001_001_S6_00100_00060_3200_L"


def touch_images(root, *names):
    for name in names:
        save_image(root / name, scenes()[0][:8, :8])


def matched(pairing, root):
    return {
        pair.noisy.relative_to(root).as_posix(): pair.partner.relative_to(root).as_posix()
        for pair in pairing.pairs
    }


def test_names_match_whatever_their_case_extension_or_suffix(tmp_path):
    expected = {
        "n/IMG_1_noisy.PNG": "c/img_1_GT.tif",
        "n/b-real.jpg": "c/b-mean.png",
        "n/x/c.png": "c/x/c.bmp",
    }
    touch_images(tmp_path, *expected, *expected.values(), "n/alone.png", "c/spare.png")
    (tmp_path / "n/notes.txt").write_text("not an image")
    pairing = pair_up(tmp_path / "n", tmp_path / "c")
    assert matched(pairing, tmp_path) == expected
    assert [("alone" in line, "spare" in line) for line in pairing.problems] == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    "expected",
    [
        {f"{SIDD}/0001_NOISY_SRGB_{n}.PNG": f"{SIDD}/0001_GT_SRGB_{n}.PNG" for n in ("010", "011")},
        {f"{SIDD}/NOISY_SRGB_010.PNG": f"{SIDD}/GT_SRGB_010.PNG"},
        {f"Batch_001/IMG_{n}Noisy.bmp": "Batch_001/IMG_1Reference.bmp" for n in (2, 3)},
        {"Canon5D2_bag_Real.JPG": "Canon5D2_bag_mean.JPG"},
        {"d800_iso1600_1_real.png": "d800_iso1600_1_mean.png"},
        {"noisy/a.png": "clean/a.png"},
    ],
)
def test_public_layouts(tmp_path, expected):
    touch_images(tmp_path, *expected, *expected.values())
    assert matched(pair_up(tmp_path), tmp_path) == expected


def test_a_folder_of_plain_images_says_what_is_expected(tmp_path):
    touch_images(tmp_path, "a.png")
    with pytest.raises(DenoiseError, match="noisy/ and clean/"):
        pair_up(tmp_path)


def checked(tmp_path, noisy, clean):
    pairing = pair_up(save_image(tmp_path / "n.png", noisy), save_image(tmp_path / "c.png", clean))
    problems = []
    try:
        return next(usable_pairs(pairing, problems.append, mend=True))[1], " ".join(problems)
    except DenoiseError:
        return None, " ".join(problems)


@pytest.mark.parametrize("sigma", [0, 5, 50])
def test_a_good_pair_passes(tmp_path, sigma):
    (_, clean), problems = checked(tmp_path, with_noise(photo(), sigma), photo())
    assert not problems
    assert np.array_equal(clean, photo())


def test_a_shift_is_named_and_corrected(tmp_path):
    layers, problems = checked(tmp_path, with_noise(photo()[3:303, :300], 5), photo()[:300, 2:302])
    assert "by 2 pixels across and -3 down; corrected" in problems
    assert rms(*layers) < 5.1


def test_an_exposure_is_named_and_corrected(tmp_path):
    layers, problems = checked(tmp_path, with_noise(photo(), 3), (photo() * 0.9).astype(np.uint8))
    assert "exposure differs" in problems
    assert rms(*layers) < 3.2


@pytest.mark.parametrize(
    ("other", "words"), [(photo()[1:], "its size"), (photo()[::-1], "something else")]
)
def test_a_hopeless_pair_is_left_out(tmp_path, other, words):
    layers, problems = checked(tmp_path, photo(), other)
    assert layers is None
    assert words in problems


def test_the_real_mismatched_pair_is_caught(shared):
    problems = []
    list(usable_pairs(pair_up(shared / "data/mismatched-pair"), problems.append, mend=True))
    assert len(problems) == 1
    assert "by 9 levels" in problems[0]


def test_shots_of_one_scene_are_grouped():
    a, b, c = scenes(3)
    marks = [
        fingerprint(image) for image in (with_noise(a, 20), b, with_noise(a // 2, 10, seed=1), c)
    ]
    assert group_scenes(marks, [None] * 4).tolist() == [0, 1, 0, 2]
    assert group_scenes(marks, [None, "x", None, "x"]).tolist() == [0, 1, 0, 1]
