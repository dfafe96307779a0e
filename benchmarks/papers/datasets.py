"""The papers' data sets, read from one directory under their usual file names."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.io
from numpy.typing import NDArray
from sklearn.preprocessing import OneHotEncoder

from rdcodec.common.arrays import Doubles, Floats
from rdcodec.errors import CorruptDataError, wrap_errors
from rdcodec.formats.discovery import find_images
from rdcodec.models.training.dataset import CropSampler, split_dataset

TRAINING_CROP_COUNT, TEST_CROP_COUNT = 20_000, 1000
KDD_FEATURE_COUNT, KDD_CATEGORICAL_COLUMNS = 41, [1, 2, 3, 6, 11, 20, 21]
TOY_FEATURE_COUNT = 16


class LabeledRows(NamedTuple):
    """An anomaly data set."""

    rows: Floats  # (rows, features), unscaled.
    is_anomalous: NDArray[np.bool_]


def load_mnist(directory: Path) -> tuple[Floats, Floats]:
    """Return the training and test digits, as (count, 28, 28, 1) in 0..1."""
    path = directory / "mnist.npz"
    with wrap_errors(f"cannot read {path}", CorruptDataError), np.load(path) as file:
        train, test = (file[name][..., None] / np.float32(255) for name in ("x_train", "x_test"))
    return train, test


def load_crops(directory: Path, side: int) -> tuple[Floats, Floats]:
    """Return training and test crops in 0..1. The test crops are from every tenth image."""
    rng = np.random.default_rng(0)
    counts = TRAINING_CROP_COUNT, TEST_CROP_COUNT
    train, test = (
        CropSampler(paths, side).sample_batch(count, rng, augment=False).astype(np.float32)
        for paths, count in zip(split_dataset(find_images(directory)), counts, strict=True)
    )
    return train / 255, test / 255


def load_image_set(name: str, directory: Path, images: Path, side: int) -> tuple[Floats, Floats]:
    """Return "MNIST" from `directory`, or "Crops" of `side` pixels from `images`."""
    return load_mnist(directory) if name == "MNIST" else load_crops(images, side)


def load_toy_density(directory: Path) -> tuple[Doubles, Doubles]:
    """Return the rows of the RaDOGAGA authors' toy data, and the true density of each."""
    path = min(directory.glob("toy.csv*"), default=directory / "toy.csv")
    with wrap_errors(f"cannot read {path}", CorruptDataError):
        table = np.loadtxt(path, delimiter=",", usecols=range(TOY_FEATURE_COUNT + 1))
    return table[:, :-1], table[:, -1]


def load_odds(directory: Path, name: str) -> LabeledRows:
    """Return the ODDS data set in the file `name`.mat."""
    path = directory / f"{name}.mat"
    with wrap_errors(f"cannot read {path}", CorruptDataError):
        contents = scipy.io.loadmat(path)
    return LabeledRows(contents["X"].astype(np.float32), contents["y"].ravel() == 1)


def load_kdd(directory: Path) -> LabeledRows:
    """Return KDDCup99. Attacks are the majority, so the rows labeled `normal` are the anomalies."""
    path = directory / "kddcup.data_10_percent.gz"
    numeric_columns = np.setdiff1d(np.arange(KDD_FEATURE_COUNT), KDD_CATEGORICAL_COLUMNS).tolist()
    text_columns = [*KDD_CATEGORICAL_COLUMNS, KDD_FEATURE_COUNT]  # The last is the label.
    with wrap_errors(f"cannot read {path}", CorruptDataError):
        text = np.loadtxt(path, "S16", delimiter=",", usecols=text_columns)
        numbers = np.loadtxt(path, np.float32, delimiter=",", usecols=numeric_columns)
    one_hot = OneHotEncoder(sparse_output=False, dtype=np.float32).fit_transform(text[:, :-1])
    return LabeledRows(np.hstack([numbers, one_hot]), text[:, -1] == b"normal.")


def load_kdd_reversed(directory: Path) -> LabeledRows:
    """Return KDDCup-rev: every `normal` row, and random attacks that make up a fifth."""
    rows, is_normal = load_kdd(directory)
    attacks = np.random.default_rng(0).permutation(np.flatnonzero(~is_normal))
    indices = np.concatenate([np.flatnonzero(is_normal), attacks[: is_normal.sum() // 4]])
    return LabeledRows(rows[indices], ~is_normal[indices])
