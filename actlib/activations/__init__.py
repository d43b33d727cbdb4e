"""Activation layers. Each states its value and its derivative; `fusion` makes them fast and differentiable."""

from .base import Activation
from .checking import check_gradients
from .custom import Custom, register
from .fixed import (
    ELU,
    GELU,
    ISRLU,
    SELU,
    Chebyshev2,
    Chebyshev3,
    HardSwish,
    LeakyReLU,
    Mish,
    ReLU,
    Sigmoid,
    Sine,
    Softplus,
    SquaredReLU,
    Swish,
    Tanh,
)
from .learnt import NegPosPoly, Poly2, Poly3, PReLU
from .registry import Maker, get, maker, names

__all__ = [
    "ELU",
    "GELU",
    "ISRLU",
    "SELU",
    "Activation",
    "Chebyshev2",
    "Chebyshev3",
    "Custom",
    "HardSwish",
    "LeakyReLU",
    "Maker",
    "Mish",
    "NegPosPoly",
    "PReLU",
    "Poly2",
    "Poly3",
    "ReLU",
    "Sigmoid",
    "Sine",
    "Softplus",
    "SquaredReLU",
    "Swish",
    "Tanh",
    "check_gradients",
    "get",
    "maker",
    "names",
    "register",
]
