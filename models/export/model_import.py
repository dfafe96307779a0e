"""Conversion of a model file back to a trainable network."""

from rdcodec.errors import InvalidModelError, wrap_errors
from rdcodec.inference.model_file import ModelFile
from rdcodec.models.network.architecture import Architecture
from rdcodec.models.network.model import Network


def import_network(model: ModelFile) -> Network:
    """Return the network with the architecture and weights of `model`, of either format."""
    network = Network(Architecture.from_json(model.config.architecture))
    weights = model.read_weights()
    with wrap_errors("the model's weights do not match its architecture", InvalidModelError):
        network.weights.assign(weights)
    return network
