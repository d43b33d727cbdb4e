"""Rows as a paper would print them."""

from actlib.rows import split_outside_brackets

_SPELLINGS = "ReLU ReLU6 ELU SELU CELU GELU SiLU ISRLU PReLU xIELU GLU ReGLU GEGLU SwiGLU"
_WORDS = "Tanh Sigmoid Swish Mish Sine Softplus Softsign Identity Snake Rational"
DISPLAY_NAMES = {name.lower(): name for name in f"{_SPELLINGS} {_WORDS}".split()} | {
    "leaky_relu": "Leaky ReLU",
    "hard_sigmoid": "Hard sigmoid",
    "hard_swish": "Hard swish",
    "squared_relu": "Squared ReLU",
    "chebyshev2": "Chebyshev 2",
    "chebyshev3": "Chebyshev 3",
    "poly2": "Polynomial 2",
    "poly3": "Polynomial 3",
    "neg_pos_poly": "Neg./pos. poly.",
}


def display_name(row: str) -> str:
    """`leaky_relu(slope=0.2)+bn` as `Leaky ReLU(slope=0.2)+bn`. A user's own name stays as it was typed."""

    def shown(part: str) -> str:
        name, bracket, rest = part.partition("(")
        if name == "gated" and rest.endswith(")"):
            return f"Gated {shown(rest[:-1])}"
        return DISPLAY_NAMES.get(name, name) + bracket + rest

    return "+".join(map(shown, split_outside_brackets(row, "+")))
