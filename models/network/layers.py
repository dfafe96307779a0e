"""The layers of the transforms and of the context model."""

import numpy as np
import tensorflow as tf

from rdcodec.common.arrays import Doubles
from rdcodec.models.network.filter_bank import FilterBank
from rdcodec.models.network.parameters import ParameterStore
from rdcodec.models.ops.protocol import Ops, ResidualBranch, SynthesisOps, Tensor

FULL_LEARNING_RATE_FAN_IN = 192  # Beyond this fan-in, the learning rate falls as its square root.
TRUNK_LEARNING_RATE_SCALE = 0.15


class Conv:
    """A convolution whose initial weights and learning rates follow its channels' scales.

    A coarse band is 100 times as large as a fine one, which the optimizer's noise would otherwise
    overwhelm.

    Args:
        inputs, outputs: A channel count, or each channel's expected magnitude.
        size: The kernel's side. Only size 3 is zero-padded.
        gain: The multiplier of the random initial kernel.
        initial_kernel: Replaces the random kernel, and exempts it from weight decay.
        channel_group_counts: How many equal channel groups the input and the output concatenate.
    """

    def __init__(
        self,
        weights: ParameterStore,
        name: str,
        inputs: int | Doubles,
        outputs: int | Doubles,
        size: int = 1,
        gain: float = 1.0,
        initial_kernel: Doubles | None = None,
        channel_group_counts: tuple[int, int] = (1, 1),
    ) -> None:
        input_scales, output_scales = (
            np.ones(x) if isinstance(x, int) else x for x in (inputs, outputs)
        )
        shape = (size, size, len(input_scales), len(output_scales))
        fan_in, scale = size * size * len(input_scales), output_scales / input_scales[:, None]
        kernel = weights.sample_normal(name, shape) * scale / np.sqrt(fan_in)
        learning_rate_scale = scale * min(1, np.sqrt(FULL_LEARNING_RATE_FAN_IN / fan_in))
        if initial_kernel is None:
            kernel *= gain
            if fan_in > 1:
                weights.decayed_names.add(f"{name}.kernel")
        else:
            kernel = initial_kernel + 1e-3 * kernel
            learning_rate_scale *= TRUNK_LEARNING_RATE_SCALE
        self.kernel = weights.add(f"{name}.kernel", kernel, learning_rate_scale)
        self.bias = weights.add(f"{name}.bias", np.zeros(len(output_scales)))
        weights.channel_group_counts[f"{name}.kernel"] = channel_group_counts
        weights.channel_group_counts[f"{name}.bias"] = channel_group_counts[1:]

    def __call__(self, ops: SynthesisOps, x: Tensor) -> Tensor:
        return ops.conv(x, self.kernel, self.bias, padded=self.kernel.shape[0] == 3)


class Gdn:
    """Generalized divisive normalization (Ballé et al., 2016), stored as square roots."""

    def __init__(self, weights: ParameterStore, name: str, channels: int) -> None:
        self.beta_root = weights.add(f"{name}.beta_root", np.ones(channels))
        coupling = 0.3 * (np.eye(channels) + 1 / channels)
        self.gamma_root = weights.add(f"{name}.gamma_root", np.sqrt(coupling))

    @property
    def beta(self) -> tf.Tensor:
        return self.beta_root * self.beta_root + 0.01

    @property
    def gamma(self) -> tf.Tensor:
        return self.gamma_root * self.gamma_root

    def __call__(self, ops: SynthesisOps, x: Tensor) -> Tensor:
        return ops.gdn(x, self.beta, self.gamma)


class ResidualBlock:
    """A nonlinear correction to the trunk. It starts near zero, so depth can be added later.

    A gated block scales each position's bands by a function of its neighborhood. The other kind
    adds a spatial filter of the neighborhood, which GDN bounds to about one quantization step.
    """

    def __init__(
        self,
        weights: ParameterStore,
        name: str,
        channel_scales: Doubles,
        hidden_channels: int,
        is_gated: bool,
    ) -> None:
        self.is_gated = is_gated
        self.input_projection = Conv(weights, f"{name}.enter", channel_scales, hidden_channels)
        self.spatial_conv = Conv(
            weights, f"{name}.mix", hidden_channels, hidden_channels, 3, gain=1.4
        )
        self.gdn = Gdn(weights, f"{name}.gate", hidden_channels)
        self.output_projection = Conv(
            weights, f"{name}.leave", hidden_channels, len(channel_scales), gain=0.01
        )

    def __call__(self, ops: SynthesisOps, x: Tensor) -> Tensor:
        hidden = self.input_projection(ops, ops.begin_residual(x))
        filtered = self.spatial_conv(ops, ops.relu(hidden) if self.is_gated else hidden)
        normalized = self.gdn(ops, filtered)
        output = self.output_projection(
            ops, ops.multiply(hidden, normalized) if self.is_gated else normalized
        )
        layers = self.input_projection, self.spatial_conv, self.output_projection
        kernels = (layer.kernel for layer in layers)
        branch = ResidualBranch(output, filtered, normalized, self.is_gated, *kernels)
        return ops.add_residual(x, branch)


def _to_polyphase_kernel(kernel: Doubles) -> Doubles:
    """Rewrite a kernel that spans 2x2 blocks as a 2x2 kernel over the space-to-depth input."""
    stride = len(kernel) // 2
    blocks = kernel.reshape(2, stride, 2, stride, *kernel.shape[2:]).swapaxes(1, 2)
    return blocks.reshape(2, 2, -1, kernel.shape[-1])


class LappedDownsampling:
    """A strided convolution whose windows overlap by half.

    Reflecting the edges with each band's parity keeps the filter bank invertible there.
    `previous` is the filter bank that produced the input, or None for the image.
    """

    def __init__(
        self, weights: ParameterStore, name: str, bank: FilterBank, previous: FilterBank | None
    ) -> None:
        self.stride = len(bank.analysis) // 2
        self.parities = previous.parities if previous else np.ones((2, 3))
        input_scales = np.tile(previous.channel_scales if previous else np.ones(3), self.stride**2)
        self.conv = Conv(
            weights,
            name,
            input_scales,
            len(bank.channel_scales),
            size=2,
            initial_kernel=_to_polyphase_kernel(bank.analysis),
            channel_group_counts=(self.stride**2, 1),
        )

    def __call__(self, ops: Ops, x: Tensor) -> Tensor:
        x = ops.pad_symmetric(x, self.stride // 2, self.parities)
        return self.conv(ops, ops.space_to_depth(x, self.stride))


class LappedUpsampling:
    """The transposed counterpart of `LappedDownsampling`."""

    def __init__(self, weights: ParameterStore, name: str, bank: FilterBank) -> None:
        self.stride, self.parities = len(bank.synthesis) // 2, bank.parities
        kernel = _to_polyphase_kernel(bank.synthesis)[::-1, ::-1].swapaxes(2, 3)
        self.conv = Conv(
            weights,
            name,
            bank.channel_scales,
            kernel.shape[-1],
            size=2,
            initial_kernel=kernel,
            channel_group_counts=(1, self.stride**2),
        )

    def __call__(self, ops: SynthesisOps, x: Tensor) -> Tensor:
        x = self.conv(ops, ops.pad_symmetric(x, 1, self.parities))
        return ops.crop(ops.depth_to_space(x, self.stride), self.stride // 2)
