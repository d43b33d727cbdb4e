"""Writes clips, and reads back what the prep made of them."""

import json

import numpy as np
import soundfile
import tensorflow as tf

RATE = 16_000
SMALL = ["--bands", 16, "--frames", 8]
FEATURES = {"patch": tf.string, "label": tf.int64, "clip": tf.string, "index": tf.int64}


def noise(samples, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, samples).astype("float32")


def save(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def records(out, split="*"):
    """As plain TensorFlow reads them."""
    spec = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in FEATURES.items()}
    dataset = tf.data.TFRecordDataset(sorted(map(str, out.glob(f"{split}-*.tfrecord")))).batch(100_000)
    return {name: values.numpy() for name, values in tf.io.parse_example(next(iter(dataset)), spec).items()}


def manifest(out):
    return json.loads((out / "manifest.json").read_text())


def splits(out):
    """The split of each clip, by the records themselves."""
    return {clip.decode(): split for split in ("train", "eva", "test") for clip in records(out, split)["clip"]}
