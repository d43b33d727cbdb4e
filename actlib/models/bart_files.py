"""What can be known of BART without TensorFlow: whether its packages are installed, and how large a model is."""

import json
import os
from dataclasses import dataclass, fields
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from actlib.errors import UserError

EXTRA = {"transformers": "4.54.", "tf-keras": "", "tokenizers": ""}
"""The packages of `actlib[eeg]`, each with the start of the versions that work."""


@dataclass(frozen=True)
class BartShape:
    """The entries of BART's config that decide its size."""

    vocab_size: int
    d_model: int
    encoder_layers: int
    decoder_layers: int
    encoder_ffn_dim: int
    decoder_ffn_dim: int

    @property
    def weights(self) -> int:
        """About how many there are. Biases, norms and positions are left out."""
        attention = 4 * self.d_model
        encoder = self.encoder_layers * (attention + 2 * self.encoder_ffn_dim)
        decoder = self.decoder_layers * (2 * attention + 2 * self.decoder_ffn_dim)
        return self.d_model * (self.vocab_size + encoder + decoder)


TINY_SHAPE = BartShape(10_000, 128, 1, 2, 256, 256)
"""The untrained BART of quick runs. Its real vocabulary is the training words, of which ZuCo has fewer than this."""


def require_extra() -> None:
    """Refuse to go on without the packages that only the EEG table needs."""
    for package, wanted in EXTRA.items():
        try:
            found = version(package)
        except PackageNotFoundError:
            raise UserError(
                f'EEG to text needs {package}, which is not installed. Run: pip install "actlib[eeg]", '
                'or pip install ".[eeg]" in a copy of the source.'
            ) from None
        if not found.startswith(wanted):
            raise UserError(
                f"EEG to text needs {package} {wanted}x for its TensorFlow BART, and {found} is installed. "
                'Run: pip install "actlib[eeg]", in an environment of its own if other work needs your version.'
            )


def located(name: str) -> str:
    """A name on the hub as it is, and a folder with its ~ expanded, which not every shell does after `bart=`."""
    return os.path.expanduser(name)  # noqa: PTH111 (A Path would turn the slash in a name around on Windows.)


def read_shape(name: str) -> BartShape:
    """From the config.json of a folder, or of a model on the Hugging Face hub."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HFValidationError

    try:
        folder = Path(located(name))
        file = folder / "config.json" if folder.is_dir() else Path(hf_hub_download(name, "config.json"))
        config = json.loads(file.read_bytes())
        if config["model_type"] != "bart":
            raise ValueError(f"it is a {config['model_type']} model")
        return BartShape(*(int(config[field.name]) for field in fields(BartShape)))
    except HFValidationError as error:
        raise unloadable(name, "there is no such folder") from error
    except KeyError as error:
        raise unloadable(name, f"its config.json has no {error}") from error
    except (OSError, ValueError, TypeError) as error:
        raise unloadable(name, error) from error


def unloadable(name: str, reason: Exception | str) -> UserError:
    first_line = str(reason).strip().partition("\n")[0].rstrip(".")
    return UserError(
        f"BART could not be loaded from {name!r}: {first_line}. "
        "Use --set bart= with the name or folder of a BART with a tokenizer, and safetensors or tf_model.h5, "
        "such as facebook/bart-base."
    )
