import dataclasses
import json
import os
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
import tokenizers
from transformers import BartConfig, GenerationConfig, PreTrainedTokenizerFast

from actlib.activations import maker
from actlib.data.recordings import padded, standardised
from actlib.errors import UserError
from actlib.models import bart_source
from actlib.models.attention import Packing
from actlib.models.eeg_encoder import EegEncoder, EncoderLayer
from actlib.rows import parse_row
from actlib.settings import unrecorded
from actlib.tasks.eeg import EegSettings, EegTask, build_decoder
from actlib.training.checkpoint import Checkpoint
from actlib.training.decoding import Decoding, Sentences
from actlib.training.loop import train

TEXTS = ["a b c d e", "b", "c a f", "g h a b c d e f", "h h"]
EEG = [np.random.default_rng(k).normal(size=(len(text.split()), 105)).astype("float32") for k, text in enumerate(TEXTS)]
SETTINGS = EegSettings(layers=1, width=12, heads=2, feed_forward=16, beams=3, max_tokens=9, repetition_penalty=1.5)
RELU = parse_row("relu")
SMALL = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "decoder_layers": 1, "dropout": 0.1}


def decoder(row="poly3", **changes):
    keras.utils.set_random_seed(0)
    model = build_decoder(SETTINGS, parse_row(row), bart_source.tiny(TEXTS, **{**SMALL, **changes}))
    random = np.random.default_rng(0)
    # Large enough that the input decides the output, and unlike the zeros and ones that biases and norms start from.
    for weight in model.bart.model.weights:
        weight.assign(random.normal("gamma" in weight.name, 0.4, weight.shape))
    model.bart.model.bias_layer.bias[0, :4].assign([-9, -9, 0, -9])  # So that it writes words and </s>.
    return model


def sentences(model):
    return Sentences(EEG, TEXTS, [np.array(model.bart.tokens(text, 20), "int32") for text in TEXTS])


@pytest.fixture(scope="module")
def model():
    return decoder(decoder_layers=2, scale_embedding=True)


def embeddings(model, eeg, real):
    return Packing(real).spread(model.encoder(eeg, real))


def test_the_packed_loss_is_that_of_transformers_padded_call(model):
    eeg, real, labels = sentences(model).batch(range(5))
    stock = model.bart.model(
        None,
        inputs_embeds=embeddings(model, eeg, real),
        attention_mask=1 * real,
        labels=np.where(labels < 0, -100, labels),
    )
    assert np.mean(model.losses(eeg, real, labels)) == pytest.approx(float(stock.loss[0]), rel=1e-5)


@pytest.fixture(scope="module")
def generation():
    return GenerationConfig.from_model_config(BartConfig.from_pretrained("facebook/bart-base"))


def searching(model, **changes):
    """The same model with other settings for its search."""
    other = build_decoder(dataclasses.replace(SETTINGS, **changes), parse_row("poly3"), model.bart.source)
    other.encoder.set_weights(model.encoder.get_weights())
    return other


def repeats(texts, size):
    runs = [list(zip(*(text.split()[k:] for k in range(size)), strict=False)) for text in texts]
    return any(len(set(ngrams)) < len(ngrams) for ngrams in runs)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"beams": 5, "repetition_penalty": 5.0}, {"num_beams": 5, "repetition_penalty": 5.0}),
        ({"repetition_penalty": 1.0}, {"num_beams": 3}),
        ({"repetition_penalty": 1.0, "no_repeat_ngram": 2}, {"num_beams": 3, "no_repeat_ngram_size": 2}),
    ],
)
def test_beam_search_finds_what_generate_finds_under_barts_real_config(model, generation, ours, theirs):
    eeg, real = padded(EEG)
    encoded = model.bart.model.get_encoder()(None, inputs_embeds=embeddings(model, eeg, real), attention_mask=1 * real)
    inputs = {"encoder_outputs": encoded, "attention_mask": tf.constant(1 * real)}
    stock = model.bart.model.generate(**inputs, generation_config=generation, max_length=12, **theirs)
    found = searching(model, max_tokens=12, **ours).decode(EEG)
    assert found == [model.bart.text(tokens) for tokens in stock.numpy()]
    assert len(set(found)) > 1
    assert not repeats(found, 3)


def test_runs_stored_without_the_later_settings_keep_their_recipe(model):
    stored = {
        key: value for key, value in vars(SETTINGS).items() if key not in ("init", "label_tokens", "no_repeat_ngram")
    }
    earlier = unrecorded(EegSettings, stored)
    old = searching(model, max_tokens=12, repetition_penalty=1.0, **earlier)
    assert repeats(old.decode(EEG), 3)
    assert EegSettings(**earlier).longest_label == 100
    first, second = build_decoder(
        EegSettings(**stored | earlier | {"layers": 2}), RELU, model.bart.source
    ).encoder.stack
    assert not np.any(first.expand.bias)
    assert np.any(first.expand.kernel.numpy() != second.expand.kernel.numpy())


def test_labels_and_references_are_cut_at_56_tokens_whatever_may_be_decoded():
    long, unknown = " ".join("abcdefgh" * 8), "Unknown  words stay."
    task = EegTask(dataclasses.replace(SETTINGS, bart="tiny"), records=None)
    recordings = [SimpleNamespace(eeg=EEG[0], text=text) for text in (long, f"new {long}", unknown)]
    vars(task)["_recordings"] = {"train": recordings[:1], "test": recordings}
    test = task.learner(RELU, 0).splits["test"]
    assert [len(labels) for labels in test.tokens] == [56, 56, 5]
    assert test.texts == [long[: 2 * 54 - 1], f"new {long[: 2 * 53 - 1]}", unknown]


def test_saved_weights_have_the_names_and_the_order_that_stored_runs_have(model, tmp_path):
    model.save(tmp_path)
    parts = [f"{name}/{part}" for name in ("project", "mix", "expand", "contract") for part in ("kernel", "bias")]
    layer = [f"encoder/layer1/{name}" for name in (*parts, "norm1/gamma", "norm1/beta", "norm2/gamma", "norm2/beta")]
    lift, to_bart = ([f"encoder/{name}/{part}" for part in ("kernel", "bias")] for name in ("lift", "to_bart"))
    with np.load(tmp_path / "best.npz") as saved:
        names = [name for name in saved if not name.startswith("bart/")]
    assert names == [*lift, *layer[:6], "activation1/theta", *layer[6:], *to_bart]


def test_an_activations_weight_for_each_channel_is_trained(model):
    encoder = build_decoder(SETTINGS, parse_row("prelu(per_channel=true)"), model.bart.source).encoder
    assert [weight.shape[-1] for weight in encoder.stack[0].nonlinearity.trainable_weights] == [16]


def test_padding_and_batch_mates_change_no_output(model):
    eeg, real, labels = sentences(model).batch(range(5))
    eeg[~real] = 1000
    alone = [model.losses(*sentences(model).batch([k])) for k in range(5)]
    np.testing.assert_allclose(model.losses(eeg, real, labels), np.concatenate(alone), 1e-4)
    assert model.decode(EEG) == [model.decode([words])[0] for words in EEG]


def learner(model, stages=(2, 2), test=None):
    data = sentences(model)
    splits = {"train": data, "eva": data, "test": test or data}
    return Decoding(model, splits, lambda: keras.optimizers.SGD(0.01, 0.9), stages, 3, seed=0)


def test_stage_1_leaves_bart_unchanged_and_stage_2_changes_it():
    trained = learner(model := decoder())
    for stage in (0, 1):
        before = model.encoder.get_weights(), [weight.numpy() for weight in model.bart.model.trainable_weights]
        trained.begin(stage)
        list(trained.train(0))
        encoder, bart = (
            np.mean([(old != new.numpy()).any() for old, new in zip(olds, news, strict=True)])
            for olds, news in zip(before, (model.encoder.weights, model.bart.model.trainable_weights), strict=True)
        )
        assert encoder == 1
        assert bart > 0.9 if stage else bart == 0  # A key's bias has no effect, so it has no gradient.


def test_decoding_never_sees_the_reference(model, tmp_path):
    data, written = sentences(model), []
    for test in (data, dataclasses.replace(data, texts=TEXTS[::-1], tokens=data.tokens[::-1])):
        learner(model, test=test).finish(tmp_path)
        written.append([line.split(",") for line in (tmp_path / "predictions.csv").read_text().splitlines()[1:]])
    assert [line[0] for line in written[0]] == [line[0] for line in written[1]]
    assert [line[1] for line in written[1]] == TEXTS[::-1]


def test_a_run_cut_in_each_stage_ends_like_an_unbroken_one(tmp_path, monkeypatch):
    def run(name, stop_at=2):
        def progress(done, line):
            if line and done >= stop_at:
                raise KeyboardInterrupt

        return train(learner(decoder()), Checkpoint(tmp_path / name), progress)

    monkeypatch.setattr("actlib.training.checkpoint.SECONDS_BETWEEN_WRITES", 0)
    for stop_at in (0.25, 0.75):
        with pytest.raises(KeyboardInterrupt):
            run("cut", stop_at)
        assert len(Checkpoint(tmp_path / "cut").history()) == 4 * stop_at
    assert [line["eva_loss"] for line in run("cut").history] == [line["eva_loss"] for line in run("whole").history]


def test_words_that_the_tokenizer_lacks_do_not_pick_the_epoch():
    model, texts = decoder(), ["a new b", "c a"]
    eva = Sentences(EEG[:2], texts, [np.array(model.bart.tokens(text, 20), "int32") for text in texts])
    each = model.losses(*eva.batch([0, 1])).numpy()
    for skipped, expected in (None, each), (model.bart.tokenizer.token_to_id("<unk>"), np.delete(each, 2)):
        learner = Decoding(model, {"train": eva, "eva": eva}, keras.optimizers.Adam, [1], 1, 0, skipped)
        learner.train_losses = [0]
        assert learner.evaluate()["eva_loss"] == pytest.approx(expected.mean(), rel=1e-5)


def save(model, folder, safetensors=True):
    tokenizer = tokenizers.Tokenizer.from_str(model.bart.tokenizer.to_str())
    tokenizer.enable_padding(length=12)
    tokenizer.enable_truncation(2)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    model.bart.model.save_pretrained(folder, safe_serialization=safetensors)


@pytest.mark.parametrize("safetensors", [True, False])
def test_a_fine_tuned_barts_folder_loads_without_its_tokenizers_padding(model, tmp_path, monkeypatch, safetensors):
    save(model, tmp_path, safetensors)
    monkeypatch.setenv("HOME", str(tmp_path.parent))
    loaded = build_decoder(SETTINGS, RELU, bart_source.pretrained(f"~/{tmp_path.name}")).bart
    assert loaded.tokens("c a f", 20) == [0, 6, 4, 9, 2]
    for found, saved in zip(loaded.model.weights, model.bart.model.weights, strict=True):
        np.testing.assert_array_equal(found, saved)


@pytest.mark.parametrize(
    ("safetensors", "config", "message"),
    [
        (True, {"decoder_layers": 3}, "lacks the weights .*decoder.layers.2"),
        (False, {"decoder_layers": 3}, "lacks the weights .*decoder.layers.2"),
        (True, {"encoder_ffn_dim": 32}, "BART could not be loaded"),
        (True, {"model_type": "t5"}, "it is a t5 model"),
    ],
)
def test_a_file_that_does_not_fill_the_model_is_refused(model, tmp_path, safetensors, config, message):
    save(model, tmp_path, safetensors)
    (tmp_path / "config.json").write_text(json.dumps(model.bart.config.to_dict() | config))
    with pytest.raises(UserError, match=message):
        bart_source.pretrained(str(tmp_path))


def test_a_cut_file_of_weights_is_refused(model, tmp_path):
    save(model, tmp_path)
    os.truncate(tmp_path / "model.safetensors", 20_000)
    with pytest.raises(UserError, match="BART could not be loaded"):
        bart_source.pretrained(str(tmp_path))


def test_more_words_than_bart_has_positions_are_refused():
    with pytest.raises(ValueError, match="has 20 positions"):
        decoder(max_position_embeddings=20)


def test_words_are_z_scored_and_a_constant_one_stays_finite():
    np.testing.assert_allclose(standardised(np.array([[1, 3], [5, 5], [0, 9]]), 2), [[-1, 1], [0, 0]])


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_encoder_layer_is_pytorchs(norm_first):
    torch = pytest.importorskip("torch", reason="PyTorch is a peer for cross-checks, not a dependency")
    theirs = torch.nn.TransformerEncoderLayer(12, 3, 16, 0.0, "gelu", batch_first=True, norm_first=norm_first)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    ours = EncoderLayer(maker("gelu", approximate=False), 12, 3, 16, 0.0, norm_first, "layer")
    ours.build((None, 12))
    ours.set_weights([parameter.detach().numpy().T for parameter in theirs.parameters()])
    x, real = padded([words[:, :12] for words in EEG])
    expected = theirs(torch.tensor(x), src_key_padding_mask=torch.tensor(~real)).detach().numpy()[real]
    np.testing.assert_allclose(ours(x[real], real), expected, atol=1e-5)


def test_the_encoder_starts_as_pytorchs_does():
    keras.utils.set_random_seed(0)
    encoder = EegEncoder(maker("relu"), 256, electrodes=100, depth=2, width=144, feed_forward=400)
    first, second = encoder.stack
    # The bounds of the weights and of the biases, from torch.nn.Linear and torch.nn.MultiheadAttention.
    for layer, bounds in [
        (encoder.lift, (1 / 10, 1 / 10)),
        (first.project, ((6 / (4 * 144)) ** 0.5, 0)),
        (first.mix, (1 / 12, 0)),
        (first.expand, (1 / 12, 1 / 12)),
        (first.contract, (1 / 20, 1 / 20)),
        (encoder.to_bart, (1 / 12, 1 / 12)),
    ]:
        assert [np.abs(weight).max() for weight in layer.get_weights()] == pytest.approx(bounds, rel=0.04)
    for ours, copy in zip(first.weights, second.weights, strict=True):
        assert ours is not copy
        np.testing.assert_array_equal(ours, copy)


def test_matched_feed_forward_weights_are_hes_for_relu():
    keras.utils.set_random_seed(0)
    last = EegEncoder(maker("relu"), 8, depth=2, width=144, feed_forward=400, init="matched").stack[-1]
    variances = [np.var(dense.kernel.numpy()) for dense in (last.expand, last.contract)]
    assert variances == pytest.approx([2 / 144, 2 / 400], rel=0.03)
