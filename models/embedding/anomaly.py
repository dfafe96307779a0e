"""Anomaly detectors as scikit-learn estimators: fit them to normal rows, then score any rows."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import check_random_state, check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from rdcodec.common.arrays import Doubles
from rdcodec.models.embedding.autoencoder import (
    Autoencoder,
    compute_isometric_gain,
    compute_squared_error,
)
from rdcodec.models.embedding.fitting import Fitter
from rdcodec.models.embedding.priors import MixtureEstimator
from rdcodec.models.embedding.scoring import (
    ERROR_FEATURE_COUNT,
    DensityModel,
    append_error_features,
)
from rdcodec.models.network.parameters import ParameterStore

# h(d) = log(d + LOG_FLOOR * features), which is the paper's log(MSE + 0.001) plus a constant. With
# a lower floor, training abandons small clusters, and anomalies look like their members.
LOG_FLOOR = 1e-3
MAX_MIXTURE_ROWS = 20_000  # The mixture and the threshold are fitted to this many training rows.
SCORING_BATCH_SIZE = 4096
MIN_COMPILED_ITERATIONS = 200  # In a shorter run, XLA's compilation costs more than it saves.


class _Networks(NamedTuple):
    parameters: ParameterStore
    autoencoder: Autoencoder
    estimator: MixtureEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class _MixtureDetector(OutlierMixin, BaseEstimator):
    """An autoencoder with a Gaussian mixture on its latents.

    `fit` scales each feature to the range 0..1 of the training rows. The score is the mean log
    density under `checkpoints` evenly spaced checkpoints of the run, which `models_` holds.
    """

    widths: Sequence[int] = (60, 30, 1)  # The encoder's layer sizes; the last is the latent size.
    components: int = 2  # Of the mixture.
    dropout: float = 0.5  # In the estimation network.
    sharpness: float = 1.0  # Its inverse softmax temperature. A high one separates the components.
    error_features: bool = True  # Whether the score includes the reconstruction error.
    steps: int = 2000  # Training iterations.
    batch: int = 256  # Rows per iteration.
    learning_rate: float = 1e-3
    precondition: bool = False  # SOAP instead of Adam.
    checkpoints: int = 10
    contamination: float = 0.05  # The fraction of the training rows that `predict` rejects.
    random_state: int | np.random.RandomState | None = 0

    def _compute_loss(self, networks: _Networks, rows: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _get_latent_gain(self) -> float:
        return 1.0

    def _get_points(self, latents: tf.Tensor, rows: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
        return append_error_features(latents, rows, decoded) if self.error_features else latents

    def _validate_parameters(self) -> None:
        for name in ("components", "steps", "batch", "checkpoints"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        if len(self.widths) == 0 or min(self.widths) < 1:
            raise ValueError(f"widths must be one or more positive sizes, got {self.widths!r}")
        if not 0 <= self.contamination <= 1:
            raise ValueError(f"contamination must be from 0 to 1, got {self.contamination!r}")

    def _create_networks(self, seed: int) -> _Networks:
        parameters = ParameterStore(seed)
        layer_sizes = (self.n_features_in_, *map(int, self.widths))
        autoencoder = Autoencoder.create(
            parameters, layer_sizes, latent_gain=self._get_latent_gain()
        )
        point_size = layer_sizes[-1] + ERROR_FEATURE_COUNT * self.error_features
        estimator = MixtureEstimator(
            parameters, point_size, int(self.components), self.dropout, self.sharpness
        )
        return _Networks(parameters, autoencoder, estimator)

    def _prepare_training(self, seed: int) -> tuple[_Networks, Fitter]:
        """Return networks with initial weights. A refit reuses the compiled weight update."""
        networks = self._create_networks(seed)
        key = repr((self.get_params() | {"random_state": None}, self.n_features_in_))
        if key not in getattr(self, "_compiled", {}):
            fitter = Fitter(
                networks.parameters,
                lambda rows, noise_seed: self._compute_loss(networks, rows, noise_seed),
                self.precondition,
                jit_compile=self.steps >= MIN_COMPILED_ITERATIONS,
            )
            self._compiled = {key: (networks, fitter)}
        self._compiled[key][0].parameters.assign(networks.parameters.get_values())
        return self._compiled[key]

    def staged_fit(self, X: ArrayLike, stages: int) -> Iterator[Self]:
        """Fit to `X`, and yield the usable detector at `stages` evenly spaced points."""
        self._validate_parameters()
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        self.scaler_ = MinMaxScaler().fit(rows)
        rows, seed = self.scaler_.transform(rows), self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        (_, autoencoder, estimator), fitter = self._prepare_training(int(seed))
        sample = rows[np.random.default_rng(0).permutation(len(rows))[:MAX_MIXTURE_ROWS]]
        checkpoints: list[DensityModel] = []
        for iterations in fitter.iter_training(
            rows.astype(np.float32), self.steps, self.batch, self.learning_rate, int(seed)
        ):
            is_checkpoint, is_stage = (
                iterations.stop * count // self.steps > iterations.start * count // self.steps
                for count in (self.checkpoints, stages)
            )
            if is_checkpoint or is_stage:
                model = DensityModel.fit(autoencoder, estimator, sample, self.error_features)
                self.models_ = [*checkpoints, model]
                checkpoints = self.models_ if is_checkpoint else checkpoints
            if is_stage:
                self.offset_ = float(np.quantile(self._score_rows(sample), self.contamination))
                yield self

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to the normal rows `X`, of shape (rows, features). `y` is ignored."""
        deque(self.staged_fit(X, 1))
        return self

    def _score_rows(self, scaled_rows: Doubles) -> Doubles:
        scores = [
            np.mean([model.compute_score(scaled_rows[batch]) for model in self.models_], 0)
            for batch in gen_batches(len(scaled_rows), SCORING_BATCH_SIZE)
        ]
        return np.concatenate(scores)

    def score_samples(self, X: ArrayLike) -> Doubles:
        """Return the log density of each row of `X`. The lower, the more abnormal."""
        check_is_fitted(self, "offset_")
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return self._score_rows(self.scaler_.transform(rows))

    def decision_function(self, X: ArrayLike) -> Doubles:
        """Return `score_samples` minus the threshold, so that anomalies are negative."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        """Return -1 for each anomalous row of `X` and 1 for each normal one."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_compiled"}


@dataclass(eq=False, repr=False, kw_only=True)
class RadogagaDetector(_MixtureDetector):
    """The latents are isometric to the data, so their density is proportional to the data's."""

    lambda1: float = 100.0  # The weight of the reconstruction error.
    lambda2: float = 100.0  # The weight of the error that latent noise causes.
    logarithmic: bool = False  # h(d) = log d instead of d.

    def _get_latent_gain(self) -> float:
        return compute_isometric_gain(self.lambda2)

    def _compute_loss(self, networks: _Networks, rows: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        def compute_rate(latents: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
            points = self._get_points(latents, rows, decoded)
            return networks.estimator.estimate_mixture(points, seed).compute_energy(points)

        log_floor = LOG_FLOOR * rows.shape[1] if self.logarithmic else None
        return networks.autoencoder.compute_radogaga_loss(
            rows, seed, compute_rate, (self.lambda1, self.lambda2), log_floor
        )


@dataclass(eq=False, repr=False, kw_only=True)
class DagmmDetector(_MixtureDetector):
    """DAGMM (Zong et al., 2018), in which nothing ties the latents' scale to the data's."""

    energy_weight: float = 0.1
    collapse_weight: float = 0.005  # The weight of the mixture's inverse variances.

    def _compute_loss(self, networks: _Networks, rows: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        latents = networks.autoencoder.encode(rows)
        decoded = networks.autoencoder.decode(latents)
        points = self._get_points(latents, rows, decoded)
        mixture = networks.estimator.estimate_mixture(points, seed)
        inverse_variances = tf.reduce_sum(1 / tf.linalg.diag_part(mixture.covariances))
        return (
            compute_squared_error(rows, decoded)
            + self.energy_weight * mixture.compute_energy(points)
            + self.collapse_weight * inverse_variances
        )
