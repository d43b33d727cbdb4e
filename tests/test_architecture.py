"""Data moves one way, and imports follow it."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A part may import only from the lines above its own.
ORDER = [
    ["errors", "hardware", "console", "metrics", "text_marks", "internals"],
    ["storage", "settings", "sheets", "workers", "devices"],
    ["rows"],
    ["activations", "data", "text_scores"],
    ["models"],
    ["export"],
    ["training"],
    ["tasks"],
    ["study"],
    ["report"],
    ["own", "data_prep"],
    ["experiments"],
    ["commands"],
    ["cli"],
    ["__main__"],
]
RANK = {part: rank for rank, line in enumerate(ORDER) for part in line} | {"__init__": -1}
SOURCES = sorted(file for folder in ("actlib", "data_prep", "experiments") for file in (ROOT / folder).rglob("*.py"))


def part_of(file):
    parts = file.relative_to(ROOT).with_suffix("").parts
    return parts[1] if parts[0] == "actlib" else parts[0]


def imports(file):
    """All but those under a script's `if __name__ == "__main__"`, which calls the command line as a user would."""
    module = ast.parse(file.read_text())
    module.body = [node for node in module.body if not ast.unparse(node).startswith("if __name__ == '__main__'")]
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level <= 1, f"{file} must import other parts absolutely"
            yield from (f"{node.module}.{alias.name}" for alias in node.names if not node.level)


def test_imports_point_one_way():
    pairs = {
        (part_of(file), name.split(".")[1]) for file in SOURCES for name in imports(file) if name.startswith("actlib.")
    }
    assert len(pairs) > 20
    assert [(user, used) for user, used in pairs if used != user and RANK[used] >= RANK[user]] == []


def test_no_command_hides_an_import_in_a_string():
    top = [file for file in SOURCES if part_of(file) in ("cli", "commands", "data_prep")]
    assert [file for file in top if any(name.startswith("importlib") for name in imports(file))] == []


def test_help_needs_no_numerical_library(python):
    assert python("-c", "import sys, actlib.cli; actlib.cli.main([]); print('numpy' in sys.modules)").out.endswith(
        "False\n"
    )


def test_keras_2_stays_in_one_module():
    users = {
        file.name for file in SOURCES for name in imports(file) if name.split(".")[0] in ("transformers", "tf_keras")
    }
    assert users - {"torch_eeg.py"} == {"bart_source.py"}


@pytest.mark.parametrize(
    "module", ["commands.run", "commands.report", "commands.prep_audio", "experiments.eeg_bleu_rouge"]
)
def test_commands_start_without_tensorflow(python, module):
    assert python("-c", f"import sys, actlib.{module}; print('tensorflow' in sys.modules)").out == "False\n"


def test_importing_changes_no_global_state(python):
    code = """
import os, random, numpy as np, tensorflow as tf, keras
def state():
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    seeds = random.getstate(), np.random.get_state()[1].tolist()
    return dict(os.environ), seeds, keras.config.dtype_policy().name, threads
before = state()
import actlib
actlib.names(), actlib.compare, actlib.swap, actlib.Diagnostics
tf.config.threading.set_inter_op_parallelism_threads(1)  # Raises once TensorFlow has started.
print(state() == before)
"""
    assert python("-c", code).out == "True\n"
