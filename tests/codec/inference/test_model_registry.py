import hashlib
import json
import shutil

import pytest

import rdcodec
from rdcodec import ModelNotFoundError
from rdcodec.inference import model_registry
from rdcodec.inference.model_registry import (
    FILES_BY_HASH,
    FILES_BY_TUNE,
    MODEL_DIRECTORY,
    find_model,
    get_model_path,
    open_model,
)
from rdcodec.options import TUNES

from golden_files import RESULTS_PATH, get_golden_model_path, measure_size_and_psnr
from samples import compute_psnr

REPACKED_HASHES = ("ac5a4c13bebec0c9", "5e3c528311f61453")  # The models of release 0.1.0.
EXPECTED_RESULTS = json.loads(RESULTS_PATH.read_text())


def test_the_registry_lists_every_tune_and_every_shipped_file():
    assert set(FILES_BY_TUNE) == set(TUNES) == set(EXPECTED_RESULTS)
    assert sorted(FILES_BY_HASH.values()) == sorted(x.name for x in MODEL_DIRECTORY.glob("*.rdm"))


@pytest.mark.parametrize("tune", TUNES)
def test_a_tunes_recorded_hash_is_that_of_its_file_unless_it_was_repacked(tune):
    path = get_model_path(tune)
    recorded = open_model(path).hash.hex()
    assert recorded in (*REPACKED_HASHES, hashlib.sha256(path.read_bytes()).hexdigest()[:16])


def test_an_exact_copy_of_a_shipped_file_has_its_recorded_hash(tmp_path):
    for model_hash, name in FILES_BY_HASH.items():
        copy = shutil.copy(MODEL_DIRECTORY / name, tmp_path / "copy.rdm")
        assert open_model(copy).hash.hex() == model_hash


def test_the_shipped_models_leave_the_package_under_30_mb():
    assert sum(path.stat().st_size for path in MODEL_DIRECTORY.iterdir()) < 28_500_000


@pytest.mark.parametrize("tune", TUNES)
def test_size_and_quality_are_as_recorded(tune):
    for quality, expected in EXPECTED_RESULTS[tune].items():
        actual = measure_size_and_psnr(tune, int(quality))
        assert actual["bytes"] == pytest.approx(expected["bytes"], rel=0.015)
        assert actual["psnr"] == pytest.approx(expected["psnr"], abs=0.08)


def test_a_file_in_the_model_directory_is_not_a_tune(tmp_path, monkeypatch):
    shutil.copy(get_golden_model_path(1), tmp_path / "retired.rdm")
    monkeypatch.setattr(model_registry, "MODEL_DIRECTORY", tmp_path)
    with pytest.raises(ModelNotFoundError, match="tune must be one of"):
        get_model_path("retired")


@pytest.mark.parametrize("name", FILES_BY_HASH.values())
def test_a_users_file_cannot_claim_a_shipped_hash(tmp_path, name):
    data = bytearray((MODEL_DIRECTORY / name).read_bytes())
    data[10] ^= 1  # The first member's time stamp.
    (tmp_path / name).write_bytes(data)
    model = open_model(tmp_path / name)
    assert model.hash == hashlib.sha256(data).digest()[:8] and not model.is_shipped
    with pytest.raises(ModelNotFoundError):
        find_model(open_model(MODEL_DIRECTORY / name).hash, tmp_path / name)


def test_a_bitstream_needs_the_model_that_encoded_it(photo, bitstream):
    model_path = get_golden_model_path(1)
    data = rdcodec.compress(photo, model=model_path)
    assert compute_psnr(photo, rdcodec.decompress_array(data, model=model_path)) > 28
    with pytest.raises(ModelNotFoundError, match=open_model(model_path).hash.hex()):
        rdcodec.decompress_array(data)
    with pytest.raises(ModelNotFoundError, match="another model"):
        rdcodec.decompress_array(bitstream, model=model_path)
