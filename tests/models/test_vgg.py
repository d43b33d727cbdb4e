import keras
import numpy as np
import pytest
import tensorflow as tf

from actlib.activations import maker
from actlib.models.fourier import convolve
from actlib.models.layers import FusedBatchNormalization
from actlib.models.vgg import vgg

RANDOM = np.random.default_rng(0)
TABLE_V = [
    ("Cv9 ReLU BN AP Dr10", (64, 64, 32)),
    ("Cv7 ReLU BN AP Dr20", (32, 32, 64)),
    ("Cv5 ReLU BN Dr30", (32, 32, 128)),
    ("Cv5 ReLU BN AP Dr30", (16, 16, 128)),
    ("Cv3 ReLU BN Dr40", (16, 16, 256)),
    ("Cv3 ReLU BN GAP Dr40", (256,)),
    ("FC ReLU Dr50", (512,)),
    ("FC ReLU Dr50", (1024,)),
    ("FC", (10,)),
]


def short_name(layer):
    if isinstance(layer, keras.layers.Conv2D):
        return f"Cv{layer.kernel_size[0]}"
    if isinstance(layer, keras.layers.Dropout):
        return f"Dr{100 * layer.rate:.0f}"
    names = {"FusedBatchNormalization": "BN", "AveragePooling2D": "AP", "GlobalAveragePooling2D": "GAP", "Dense": "FC"}
    return names.get(type(layer).__name__, type(layer).__name__)


def test_the_network_is_table_v_layer_for_layer():
    model = vgg(maker("relu"))
    layers = iter(model.layers[1:])
    for line, shape in TABLE_V:
        block = [next(layers) for _ in line.split()]
        assert (" ".join(map(short_name, block)), block[-1].output.shape[1:]) == (line, shape)
    assert next(layers, None) is None
    assert (model.input_shape, model.layers[-1].activation.__name__) == ((None, 128, 128, 1), "softmax")


def test_the_switches_remove_layers_but_change_no_starting_weight():
    full, bare = vgg(maker("relu")), vgg(maker("selu"), batch_norm=False, dropout=False)
    assert not [name for name in map(short_name, bare.layers) if name.startswith(("BN", "Dr"))]
    for name in ("conv4", "dense8", "output"):
        np.testing.assert_array_equal(full.get_layer(name).kernel, bare.get_layer(name).kernel)


def test_matched_weights_are_hes_for_relu():
    kernel = vgg(maker("relu"), init="matched").get_layer("conv4").kernel
    assert np.var(kernel.numpy()) == pytest.approx(2 / (5 * 5 * 128), rel=0.02)


def test_a_users_channels_first_setting_changes_nothing():
    patches = RANDOM.normal(size=(2, 16, 8, 1)).astype("float32")

    def outputs():
        return vgg(maker("relu"), mean=[0.0] * 16, deviation=[1.0] * 16, frames=8, dropout=False)(
            patches, training=True
        )

    expected = outputs()
    keras.config.set_image_data_format("channels_first")  # As keras.json does.
    try:
        np.testing.assert_array_equal(outputs(), expected)
    finally:
        keras.config.set_image_data_format("channels_last")


def test_bands_are_normalised_and_a_constant_one_stays_finite():
    model = vgg(maker("relu"), mean=[-100.0] + [-20.0] * 7, deviation=[0.0] + [4.0] * 7, frames=8)
    normalised = model.layers[0](np.full((1, 8, 8, 1), -12, "float32")).numpy()
    np.testing.assert_allclose(normalised[0, :, 3, 0], [88] + [2] * 7)


def outputs_and_gradients(function, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y = function(*inputs)
    return y, *tape.gradient(y, inputs, tf.random.stateless_normal(y.shape, [0, 0]))


@pytest.mark.parametrize(("size", "height", "width"), [(5, 32, 32), (7, 64, 64), (5, 33, 50), (9, 7, 16), (3, 17, 1)])
def test_fourier_convolution_gives_the_numbers_of_the_direct_one(size, height, width):
    x, kernel = (
        tf.constant(RANDOM.normal(size=shape), "float32") for shape in [(3, height, width, 4), (size, size, 4, 6)]
    )
    direct = outputs_and_gradients(lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "SAME"), x, kernel)
    for ours, theirs in zip(outputs_and_gradients(convolve, x, kernel), direct, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())


def test_fused_batch_norm_trains_like_the_stock_layer():
    x = tf.constant(RANDOM.normal(3, 2, size=(2, 3, 3, 4)), "float32")
    results = [
        [*outputs_and_gradients(lambda x, layer=layer: layer(x, training=True), x), *layer.get_weights()]
        for layer in (FusedBatchNormalization(momentum=0.9), keras.layers.BatchNormalization(momentum=0.9))
    ]
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
