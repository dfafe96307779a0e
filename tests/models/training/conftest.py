from dataclasses import replace
from types import SimpleNamespace

import pytest
from PIL import Image

from rdcodec.models.network.architecture import Architecture, Level
from rdcodec.models.training.config import TrainingConfig

from samples import load_photograph

MIDDLE_LEVEL = Level(2, 12, 3, (9,), 8, 0, 0, 8, 8)
TINY_ARCHITECTURE = Architecture(
    (
        Level(4, 32, 3, (12,), 8, 1, 1, 16, 8),
        MIDDLE_LEVEL,
        MIDDLE_LEVEL,
        Level(2, 12, 0, (12,), 8, 0, 0, 8, 8),
    )
)


@pytest.fixture(scope="session")
def base_config(tmp_path_factory):
    """A short run of a tiny network on three images, one of them smaller than a crop."""
    directory = tmp_path_factory.mktemp("training")
    (directory / "images").mkdir()
    for name, side in (("astronaut", 256), ("coffee", 256), ("chelsea", 40)):
        image = Image.fromarray(load_photograph(name, side, side))
        image.save(directory / "images" / f"{name}.png")
    return TrainingConfig(
        directory / "model.rdm",
        tuple(sorted((directory / "images").iterdir())),
        architecture=TINY_ARCHITECTURE,
        objective="rounded",
        precision="float32",
        max_iterations=150,
        batch_size=2,
        crop_size=64,
    )


@pytest.fixture
def config(base_config, tmp_path):
    return replace(base_config, output=tmp_path / "model.rdm")


@pytest.fixture(scope="session")
def source(base_config):
    from rdcodec.models.training.batches import BatchSource

    return BatchSource(base_config)


@pytest.fixture(scope="session")
def finished_run(base_config, source):
    """The result of `base_config`. Tests that use `backend` must first set its variables."""
    from rdcodec.models.training.loop import TrainingLoop
    from rdcodec.models.training.state import TrainingState
    from rdcodec.models.training.tensorflow_backend import TensorFlowBackend

    backend, state = TensorFlowBackend(base_config), TrainingState()
    initial_variables = backend.capture_variables()()
    TrainingLoop(base_config, backend, source, state).run()
    return SimpleNamespace(
        backend=backend,
        state=state,
        initial_variables=initial_variables,
        variables=backend.capture_variables()(),
    )
