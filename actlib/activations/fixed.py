"""Activations with nothing to learn.

Equation numbers are those of "An Analysis of State-of-the-art Activation Functions For Supervised Deep Neural Network".
"""

import math
from typing import Any

import keras
import tensorflow as tf

from .base import Activation, finite, switch
from .registry import builtin
from .special import cos, expm1_below_0, log1p_to_1, normal_cdf, sin


def _negative_part(x: tf.Tensor) -> tf.Tensor:
    # What the negative branch is fed, so that it cannot overflow where it is not taken.
    return tf.minimum(x, 0)


def _minus_abs(x: tf.Tensor) -> tf.Tensor:
    # tf.abs has a slope of 0 at 0, which would spoil the higher derivatives of a function that is smooth there.
    return tf.where(x > 0, -x, x)


@builtin("relu")
class ReLU(Activation):
    """Rectified linear unit: x for x > 0, else 0 (Eq. 3 and 4)."""

    keras_name = "relu"

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(x)

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(x > 0, x.dtype)


@builtin("elu")
class ELU(Activation):
    """Exponential linear unit: x for x > 0, else alpha * (exp(x) - 1) (Eq. 5 and 6)."""

    scale = 1.0

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = finite("alpha", alpha)

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return self.scale * tf.where(x > 0, x, self.alpha * expm1_below_0(_negative_part(x)))

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        # From x, not from the output: y + alpha rounds to 0 in the far tail.
        return self.scale * tf.where(x > 0, tf.ones_like(x), self.alpha * tf.exp(_negative_part(x)))

    @property
    def keras_name(self) -> str | None:
        return "elu" if self.alpha == 1 else None

    def stock(self, x: tf.Tensor) -> tf.Tensor:
        return keras.activations.elu(x, self.alpha)


@builtin("selu")
class SELU(ELU):
    """Scaled ELU, with the constants that keep mean 0 and variance 1 from layer to layer (Eq. 7 and 8)."""

    keras_name = "selu"
    scale = 1.0507009873554804934

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(alpha=1.6732632423543772848, **kwargs)


@builtin("celu")
class CELU(Activation):
    """x for x > 0, else alpha * (exp(x / alpha) - 1), from "Continuously Differentiable Exponential Linear Units"."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = finite("alpha", alpha, above=0)

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return tf.where(x > 0, x, self.alpha * expm1_below_0(_negative_part(x) / self.alpha))

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return tf.exp(_negative_part(x) / self.alpha)

    @property
    def keras_name(self) -> str | None:
        return "elu" if self.alpha == 1 else None

    def stock(self, x: tf.Tensor) -> tf.Tensor:
        # Keras's own celu has a slope of 2 at 0, and takes four operations in TFLite.
        return self.alpha * tf.nn.elu(x / self.alpha)


@builtin("gelu")
class GELU(Activation):
    """Gaussian error linear unit: x * Phi(x), in the tanh form (Eq. 10 and 11) or, with `approximate=False`, exact."""

    LINEAR = math.sqrt(2 / math.pi)
    CUBIC = LINEAR * 0.044715
    branches = False

    def __init__(self, approximate: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.approximate = switch("approximate", approximate)

    def value(self, x: tf.Tensor) -> tf.Tensor:
        if self.approximate:
            return x * (0.5 + 0.5 * self._tanh(x))
        return x * normal_cdf(x)

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        # Past |x| = 40 the slope is 0 or 1 even in float64, and an x**2 that overflowed would make it 0 * inf.
        square = tf.where(x * x < 1600, x * x, 1600)
        if self.approximate:
            tanh = self._tanh(x)
            return (0.5 + 0.5 * tanh) + (1 - tanh * tanh) * x * (0.5 * self.LINEAR + 1.5 * self.CUBIC * square)
        return normal_cdf(x) + x * tf.exp(-0.5 * square) / math.sqrt(2 * math.pi)

    def _tanh(self, x: tf.Tensor) -> tf.Tensor:
        # The same in both directions, so that a step that is compiled whole works it out once.
        return tf.tanh(x * (self.LINEAR + self.CUBIC * (x * x)))

    def stock(self, x: tf.Tensor) -> tf.Tensor:
        if x.dtype == tf.float64:  # TensorFlow's own has float32 constants.
            return self.value(x)
        if self.approximate:
            return keras.activations.gelu(x, approximate=True)
        # TFLite has no erf. It makes one GELU of these operations, but only if nothing else uses their x / 2, and
        # a half of another shape keeps that from being shared.
        half = tf.constant([0.5] if x.shape.rank else 0.5, x.dtype)
        return (x * half) * (tf.math.erf(x * math.sqrt(0.5)) + 1)


@builtin("isrlu")
class ISRLU(Activation):
    """Inverse square root linear unit: x for x >= 0, else x / sqrt(1 + alpha * x**2) (Eq. 12 and 13)."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = finite("alpha", alpha, above=0)

    def value(self, x: tf.Tensor) -> tf.Tensor:
        x = self._within_reach(x)
        return x * self._shrink(x)

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        shrink = self._shrink(self._within_reach(x))
        return shrink * shrink * shrink

    def stock(self, x: tf.Tensor) -> tf.Tensor:
        # No clamp here, since an int8 maximum would spend all its 256 levels on the way to the bound.
        shrink = tf.math.rsqrt(1 + self.alpha * tf.square(tf.nn.relu(-x)))
        overflowed = tf.stop_gradient(shrink) <= 0  # Nested forward mode fails on a comparison that it can see.
        return tf.where(overflowed, tf.constant(-1 / math.sqrt(self.alpha), x.dtype), x * shrink)

    def _within_reach(self, x: tf.Tensor) -> tf.Tensor:
        # Further out x**2 overflows, and the value would be 0 in place of -1 / sqrt(alpha).
        return tf.maximum(x, -math.sqrt(float(x.dtype.max) / max(self.alpha, 1)) / 2)

    def _shrink(self, x: tf.Tensor) -> tf.Tensor:
        return tf.math.rsqrt(1 + self.alpha * tf.square(_negative_part(x)))


@builtin("tanh")
class Tanh(Activation):
    """Hyperbolic tangent."""

    keras_name = "tanh"
    branches = False
    compiles = (False, True)

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return tf.tanh(x)

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return 1 - tf.square(tf.tanh(x))


@builtin("sigmoid")
class Sigmoid(Activation):
    """Logistic function: 1 / (1 + exp(-x))."""

    keras_name = "sigmoid"
    branches = False

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return 1 / (1 + self._odds_against(x))

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        # Not s * (1 - s), which rounds to 0 in the positive tail.
        value = Sigmoid.value(self, x)
        return (self._odds_against(x) * value) * value

    def _odds_against(self, x: tf.Tensor) -> tf.Tensor:
        # Clamped just short of overflow, which would make the derivative inf * 0.
        return tf.exp(-tf.maximum(x, -math.floor(math.log(x.dtype.max))))


@builtin("swish")
class Swish(Activation):
    """Swish, or SiLU: x * sigmoid(x)."""

    keras_name = "silu"
    branches = False

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return x * tf.sigmoid(x)

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        gate = tf.sigmoid(x)
        return gate * (1 + x * (1 - gate))


@builtin("silu")
class SiLU(Swish):
    """Sigmoid linear unit, which is swish's other name."""

    keras_name = "silu"


@builtin("leaky_relu")
class LeakyReLU(Activation):
    """x for x > 0, else slope * x. The default slope is PyTorch's."""

    def __init__(self, slope: float = 0.01, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.slope = finite("slope", slope)

    def value(self, x: tf.Tensor) -> tf.Tensor:
        # Not maximum(x, slope * x), which is wrong for a slope above 1.
        return x * LeakyReLU.derivative(self, x)  # A subclass's derivative may be derived from this value.

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return tf.where(x > 0, tf.ones_like(x), tf.constant(self.slope, x.dtype))

    def stock(self, x: tf.Tensor) -> tf.Tensor:
        # The operation keeps its slope as a float32.
        return self.value(x) if x.dtype == tf.float64 else keras.activations.leaky_relu(x, self.slope)


@builtin("sine")
class Sine(Activation):
    """sin(x)."""

    branches = False
    compiles = (False, False)  # On its own, TensorFlow's kernel is as fast as a compiled one.

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return sin(x)

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return cos(x)


@builtin("chebyshev2")
class Chebyshev2(Activation):
    """The Chebyshev polynomial 2x**2 - 1, on the whole line."""

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return 2 * x * x - 1

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return 4 * x


@builtin("chebyshev3")
class Chebyshev3(Activation):
    """The Chebyshev polynomial 4x**3 - 3x, on the whole line."""

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return x * (4 * x * x - 3)

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return 12 * x * x - 3


@builtin("mish")
class Mish(Activation):
    """x * tanh(softplus(x))."""

    keras_name = "mish"

    def value(self, x: tf.Tensor) -> tf.Tensor:
        _, n = self._powers(x)
        return tf.where(x < 20, x * (n / (n + 2)), x)

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        e, n = self._powers(x)
        return tf.where(x < 20, (n * (n + 2) + 4 * e * (e + 1) * tf.minimum(x, 20)) / tf.square(n + 2), tf.ones_like(x))

    def _powers(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # tanh(softplus(x)) is n / (n + 2). From 20 on that is 1 even in float64, and n * n would soon overflow.
        e = tf.exp(tf.minimum(x, 20))
        return e, e * (e + 2)


@builtin("softplus")
class Softplus(Activation):
    """log(1 + exp(x))."""

    keras_name = "softplus"

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(x) + log1p_to_1(tf.exp(_minus_abs(x)))

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(x)


@builtin("squared_relu")
class SquaredReLU(Activation):
    """max(x, 0)**2."""

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return tf.square(tf.nn.relu(x))

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return 2 * tf.nn.relu(x)


@builtin("hard_swish")
class HardSwish(Activation):
    """0 up to -3, x from 3 on, and x * (x + 3) / 6 between."""

    keras_name = "hard_silu"

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return tf.where(x >= 3, x, x * (tf.nn.relu(x + 3) / 6))

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.abs(x) < 3, (2 * x + 3) / 6, tf.cast(x > 0, x.dtype))


@builtin("hard_sigmoid")
class HardSigmoid(Activation):
    """0 up to -3, 1 from 3 on, and (x + 3) / 6 between, from "Searching for MobileNetV3"."""

    keras_name = "hard_sigmoid"

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu6(x + 3) / 6

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.abs(x) < 3, x.dtype) / 6


@builtin("relu6")
class ReLU6(Activation):
    """min(max(x, 0), 6)."""

    keras_name = "relu6"

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu6(x)

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast((x > 0) & (x < 6), x.dtype)


@builtin("softsign")
class Softsign(Activation):
    """x / (1 + |x|)."""

    keras_name = "softsign"
    branches = False
    compiles = (False, True)

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return x / (1 + tf.abs(x))

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return tf.square(1 / (1 + tf.abs(x)))


@builtin("identity")
class Identity(Activation):
    """x. It shows what a network can do with no nonlinearity."""

    keras_name = "linear"
    compiles = (False, True)

    def value(self, x: tf.Tensor) -> tf.Tensor:
        return x

    def derivative(self, x: tf.Tensor) -> tf.Tensor:
        return tf.ones_like(x)
