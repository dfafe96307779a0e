"""Expected values are from DISTS-pytorch 0.1, lpips 0.1.4 and Cloudinary's ssimulacra2 2.1."""

import numpy as np
import pytest
from scipy.signal import correlate

from rdcodec.benchmarks.metrics import ssimulacra2, vgg
from rdcodec.benchmarks.metrics.feature_distances import compute_dists, compute_lpips
from rdcodec.metrics.perceptual_weights import Convolution

from samples import load_photograph

PORTRAIT, THUMBNAIL = load_photograph("astronaut", 131, 150), load_photograph("coffee", 17, 45)
CASES = [
    (PORTRAIT, [PORTRAIT // 16 * 16 + 8, np.roll(PORTRAIT, 1, 1)]),
    (THUMBNAIL, [THUMBNAIL // 32 * 32 + 16, THUMBNAIL]),
]


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (compute_dists, [0.1029634, 0.0439687, 0.2238984, 0]),
        (compute_lpips, [0.1563090, 0.0501065, 0.3007761, 0]),
    ],
)
def test_feature_distances_match_their_authors_implementations(compute, expected):
    actual = [score for case in CASES for score in compute(*case)]
    assert actual == pytest.approx(expected, abs=2e-5)


def test_ssimulacra2_matches_its_authors_implementation():
    actual = [ssimulacra2.compute_ssimulacra2(x, y) for x, images in CASES for y in images]
    assert actual == pytest.approx([50.9677, -33.8814, 80.5062, 100], abs=0.1)


def test_an_image_below_the_minimum_size_has_no_score():
    image = THUMBNAIL[:7]
    assert np.isnan([ssimulacra2.compute_ssimulacra2(image, image)]).all()
    assert np.isnan(compute_lpips(image, [image])).all()
    assert compute_dists(image[:1, :1], [image[:1, :1]]) == pytest.approx([0])


@pytest.mark.parametrize("strip_height", [1, 3, 4, 64])
@pytest.mark.parametrize("shape", [(1, 1), (8, 12), (13, 7), (22, 30)])
def test_a_streaming_convolution_equals_the_direct_one(monkeypatch, shape, strip_height):
    monkeypatch.setattr(vgg, "STRIP_PIXELS", 1)
    rng = np.random.default_rng(0)
    image, kernel, bias = (rng.normal(size=s).astype("f4") for s in [(*shape, 2), (3, 2, 3, 3), 3])
    layer = vgg.StreamingLayer(vgg.build_convolution(Convolution(kernel, bias)))
    strips = [
        layer.push(image[top : top + strip_height], top + strip_height >= len(image))
        for top in range(0, len(image), strip_height)
    ]
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)])
    expected = np.dstack([correlate(padded, taps.transpose(1, 2, 0), "valid") for taps in kernel])
    actual = np.concatenate([strip for strip in strips if strip is not None])
    assert actual == pytest.approx(np.maximum(expected + bias, 0), abs=1e-4)
