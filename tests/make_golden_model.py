"""Writes the golden model of the current format, if it is missing."""

import numpy as np

from rdcodec.inference.model_config import MODEL_FORMAT
from rdcodec.models.export.model_export import export_model
from rdcodec.models.network.architecture import Architecture, Level
from rdcodec.models.network.model import Network

from golden_files import get_golden_model_path
from samples import load_photograph

# Small, but with every feature of the format.
ARCHITECTURE = Architecture(
    (
        Level(4, 12, 3, (2, 3), 4, 1, 2, 16, 4, int8_context=True),
        Level(2, 12, 3, (9,), 4, 0, 1, 16, 16, int8_context=True),
        Level(2, 16, 3, (9, 1), 4, 0, 0, 8, 4),
        Level(2, 12, 0, (12,), 4, 0, 0, 8, 4),
    ),
    hyperlatent_channels=2,
    rate_classes=2,
    noise_channels=2,
    texture_channels=1,
)


def create_network(architecture=ARCHITECTURE):
    """Return a network in which no weight has its near-zero initial value."""
    network, rng = Network(architecture), np.random.default_rng(0)
    for name, variable in network.weights.variables.items():
        if name.endswith("predict.kernel"):
            variable.assign(variable * 20)
        elif name.endswith(".bias") or "step_" in name or name in network.weights.decayed_names:
            scales = network.weights.learning_rate_scales[name]
            variable.assign_add(rng.normal(0, 0.02, variable.shape) * scales)
    return network


def main():
    if not (path := get_golden_model_path(MODEL_FORMAT)).exists():
        batch = load_photograph("coffee", 384, 512)[None], np.float32([40])
        path.write_bytes(export_model(create_network(), [batch]))


if __name__ == "__main__":
    main()
