import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from denoisecli import denoise
from denoisecli.evaluation import metrics
from tests.support import TINY_DRDN, photo, psnr, save_image, save_model, scenes, with_noise

CLEAN = photo()[:300, :200] / 255
NOISY = with_noise(photo()[:300, :200], 15) / 255


def test_psnr_and_ssim_agree_with_scikit_image():
    assert metrics.psnr(NOISY, CLEAN) == pytest.approx(peak_signal_noise_ratio(CLEAN, NOISY))
    expected = structural_similarity(
        NOISY,
        CLEAN,
        data_range=1,
        channel_axis=2,
        gaussian_weights=True,
        use_sample_covariance=False,
    )
    assert metrics.ssim(NOISY, CLEAN) == pytest.approx(expected)


def test_volume_ssim_is_a_three_dimensional_window():
    def mean(values):
        return gaussian_filter(values, 1.5, mode="nearest", radius=5)

    x, y = mean(NOISY), mean(CLEAN)
    variances, covariance = (
        mean(NOISY**2) + mean(CLEAN**2) - x**2 - y**2,
        mean(NOISY * CLEAN) - x * y,
    )
    expected = (
        (2 * x * y + 1e-4) * (2 * covariance + 9e-4) / (x**2 + y**2 + 1e-4) / (variances + 9e-4)
    )
    assert metrics.ssim_volume(NOISY, CLEAN) == pytest.approx(expected.mean())


def test_gaussian_scores_follow_the_published_protocol(cli, tmp_path):
    clean = scenes()[0]
    save_image(tmp_path / "c/a.png", clean)
    noisy = clean / np.float32(255)
    noisy += np.random.RandomState(0).normal(0, 25 / 255, clean.shape)
    expected = (denoise(noisy, sigma=25).clip(0, 1) * 255).round()
    summary = cli("eval", "--clean", "c", "--sigma", 25, "--json").json
    assert summary["psnr"] == pytest.approx(psnr(expected, clean), abs=1e-3)
    assert summary["input_psnr"] == pytest.approx(20.17, abs=0.1)
    assert cli("eval", "--clean", "c", "--sigma", 25, "--model", "drdn", "--json").json["psnr"] > 25


def test_pairs_score_what_denoise_writes(cli, tmp_path):
    expected = []
    for index, clean in enumerate(scenes(2)):
        save_image(tmp_path / f"p/clean/{index}.png", clean)
        save_image(tmp_path / f"p/noisy/{index}.png", with_noise(clean, 10))
        expected.append(psnr(denoise(with_noise(clean, 10)), clean))
    summary = cli("eval", "p", "--json").json
    assert [row["psnr"] for row in summary["images"]] == pytest.approx(expected)
    assert f"{np.mean(expected):.2f}" in cli("eval", "--noisy", "p/noisy", "--clean", "p/clean").out
    cheap, dear = (cli("eval", "p", "--json", "--strength", s).json for s in (0.05, 1))
    assert cheap["multiply_adds_per_pixel"] < dear["multiply_adds_per_pixel"]


def test_the_report_stands_alone_and_names_stay_text(cli, tmp_path):
    save_image(tmp_path / "c/[red]a&b'.png", scenes()[0][:20])
    command = ["eval", "--clean", "c", "--sigma", 9, "--report", "r.html"]
    assert "[red]a&b'.png" in cli(*command, "--model", save_model(tmp_path / "m", TINY_DRDN)).out
    page = (tmp_path / "r.html").read_text()
    assert "[red]a&amp;b&#39;.png" in page
    assert page.count("src=") == page.count('src="data:image/png') == 6
    assert cli(*command).refused(1, "--overwrite")


@pytest.mark.parametrize("options", ["", "--clean c", "--noisy n", "p --clean c"])
def test_wrong_options(cli, options):
    assert cli("eval", *options.split()).refused(2, "give a folder of pairs")
