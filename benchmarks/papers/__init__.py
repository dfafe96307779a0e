"""The experiments of the RaDOGAGA and RV-VAE papers, one command each."""

from rdcodec.models.ops.tensorflow_config import configure_tensorflow

configure_tensorflow()
