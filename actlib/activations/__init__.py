"""Activation layers. Each states its value and its derivative; `fusion` makes them fast and differentiable."""

from . import backend  # noqa: F401 (It must come first, to refuse another backend.)
from .base import Activation
from .checking import check_gradients
from .custom import Custom
from .feed_forward import FeedForward
from .fixed import (
    CELU,
    ELU,
    GELU,
    ISRLU,
    SELU,
    Chebyshev2,
    Chebyshev3,
    HardSigmoid,
    HardSwish,
    Identity,
    LeakyReLU,
    Mish,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Sine,
    Softplus,
    Softsign,
    SquaredReLU,
    Swish,
    Tanh,
)
from .learnt import XIELU, NegPosPoly, Poly2, Poly3, PReLU, Rational, Snake
from .makers import Maker, initializer, maker
from .registering import register
from .registry import get, names

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "ISRLU",
    "SELU",
    "XIELU",
    "Activation",
    "Chebyshev2",
    "Chebyshev3",
    "Custom",
    "FeedForward",
    "HardSigmoid",
    "HardSwish",
    "Identity",
    "LeakyReLU",
    "Maker",
    "Mish",
    "NegPosPoly",
    "PReLU",
    "Poly2",
    "Poly3",
    "Rational",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Sine",
    "Snake",
    "Softplus",
    "Softsign",
    "SquaredReLU",
    "Swish",
    "Tanh",
    "check_gradients",
    "get",
    "initializer",
    "maker",
    "names",
    "register",
]
