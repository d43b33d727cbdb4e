"""The EEG decoder as its authors' recipe has it: PyTorch, everything padded to 56, one sentence decoded at a time."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from transformers import AutoTokenizer, BartForConditionalGeneration

from actlib.tasks.eeg import EegSettings

LENGTH = 56


class Recipe(torch.nn.Module):
    def __init__(self, settings: EegSettings, weights: Callable[[Sequence[tuple[int, ...]]], list[np.ndarray]]) -> None:
        super().__init__()
        self.settings, self.tokenizer = settings, AutoTokenizer.from_pretrained(settings.bart)
        bart = BartForConditionalGeneration.from_pretrained(settings.bart)
        layer = torch.nn.TransformerEncoderLayer(
            settings.width, settings.heads, settings.feed_forward, batch_first=True
        )
        self.lift = torch.nn.Linear(105, settings.width)
        self.stack = torch.nn.TransformerEncoder(layer, settings.layers, enable_nested_tensor=False)
        self.to_bart = torch.nn.Linear(settings.width, bart.config.d_model)
        for parameter, weight in zip(
            self.parameters(), weights([tuple(p.shape)[::-1] for p in self.parameters()]), strict=True
        ):
            parameter.data.copy_(torch.tensor(weight.T))
        self.bart = bart
        self.optimizer = torch.optim.SGD(self.parameters(), settings.learning_rate, settings.momentum, fused=True)

    def inputs(self, eeg: Sequence[np.ndarray]) -> dict[str, torch.Tensor]:
        x = torch.tensor(np.array([np.pad(words, [(0, LENGTH - len(words)), (0, 0)]) for words in eeg]))
        real = torch.arange(LENGTH) < torch.tensor([len(words) for words in eeg])[:, None]
        embeddings = self.to_bart(self.stack(self.lift(x), src_key_padding_mask=~real)).relu()
        return {"inputs_embeds": embeddings, "attention_mask": real.long()}

    def loss(self, eeg: Sequence[np.ndarray], texts: Sequence[str]) -> torch.Tensor:
        tokens = self.tokenizer(texts, padding="max_length", max_length=LENGTH, truncation=True, return_tensors="pt")
        return self.bart(**self.inputs(eeg), labels=tokens.input_ids.masked_fill(tokens.attention_mask == 0, -100)).loss

    def epoch(self, eeg: Sequence[np.ndarray], texts: Sequence[str], frozen: bool) -> None:
        self.train().bart.requires_grad_(not frozen)
        for start in range(0, len(eeg), size := self.settings.batch_size):
            self.optimizer.zero_grad()
            self.loss(eeg[start : start + size], texts[start : start + size]).backward()
            self.optimizer.step()

    @torch.no_grad()
    def decode(self, eeg: Sequence[np.ndarray]) -> list[str]:
        self.eval()
        settings = self.settings
        options = {
            "num_beams": settings.beams,
            "repetition_penalty": settings.repetition_penalty,
            "no_repeat_ngram_size": settings.no_repeat_ngram,
        }
        tokens = [
            self.bart.generate(**self.inputs([words]), max_length=settings.max_tokens, **options)[0] for words in eeg
        ]
        return self.tokenizer.batch_decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
