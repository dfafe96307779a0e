import pytest

import rdcodec
from rdcodec.coding.reconstruction import Reconstructor
from rdcodec.errors import LimitExceededError


@pytest.mark.parametrize(
    ("raised", "expected"), [(TypeError, TypeError), (MemoryError, LimitExceededError)]
)
def test_only_memory_errors_are_converted(monkeypatch, photo, bitstream, raised, expected):
    def raise_error(*_):
        raise raised

    monkeypatch.setattr(Reconstructor, "write_samples", raise_error)
    with pytest.raises(expected):
        rdcodec.decompress(bitstream)
    with pytest.raises(expected):
        rdcodec.compress(photo, tune="psnr")
