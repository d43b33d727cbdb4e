"""Convolution in the Fourier domain, built from matrix products.

Direct convolution already runs at a processor's peak, so only fewer operations help. A tile of 16 outputs along one
axis costs about 30 multiplications here, against 16 times the kernel's size. In two dimensions that is 7 times fewer
for a 5 x 5 kernel, and 12 times fewer for 7 x 7, before the transforms.
"""

import numpy as np
import tensorflow as tf

TILE = 16


def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`tf.nn.conv2d(x, kernel, 1, "SAME")` to rounding, for a square kernel of odd size and a known image size."""
    _, height, width, channels = x.shape
    size, _, _, filters = kernel.shape
    into, kernel_into, back = _transforms(size)
    points = len(into)
    (down, down_back), (across, across_back) = (
        (tf.constant(_tiled(into, length, size // 2), x.dtype), tf.constant(_tiled(back, length, 0).T, x.dtype))
        for length in (height, width)
    )
    kernel_into = tf.constant(kernel_into, x.dtype)
    kernel = kernel_into @ tf.reshape(kernel_into @ tf.reshape(kernel, [size, -1]), [points, size, -1])

    # With the image's axes outermost, each transform is one product and nothing is transposed in between.
    x = down @ tf.reshape(tf.transpose(x, [1, 2, 0, 3]), [height, -1])
    x = across @ tf.reshape(x, [down.shape[0], width, -1])
    x = tf.reshape(x, [points, down.shape[0] // points, points, -1, channels])
    y = x @ tf.reshape(kernel, [points, 1, points, channels, filters])
    y = across_back @ tf.reshape(y, [down.shape[0], across.shape[0], -1])
    y = down_back @ tf.reshape(y, [down.shape[0], -1])
    return tf.transpose(tf.reshape(y, [height, width, -1, filters]), [2, 0, 1, 3])


def _transforms(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Real matrices with which a tile's outputs are `back.T @ ((into @ inputs) * (kernel_into @ kernel))`."""
    length = TILE + size - 1
    rows = []
    for frequency in range(length // 2 + 1):
        angles = 2 * np.pi * frequency * np.arange(length) / length
        cos, sin = np.cos(angles), np.sin(angles)
        if 2 * frequency % length == 0:
            rows += [(cos, cos, cos)]
        else:  # Gauss's three real products for a complex one. The 2 stands for the mirrored frequency.
            rows += [(cos - sin, cos, 2 * (cos - sin)), (cos, sin - cos, -2 * sin), (-sin, cos + sin, -2 * cos)]
    into, kernel_into, back = np.transpose(rows, [1, 0, 2])
    return into, kernel_into[:, :size], back[:, :TILE] / length


def _tiled(matrix: np.ndarray, length: int, padding: int) -> np.ndarray:
    """One matrix that applies `matrix` to every tile of a zero-padded axis. Its rows go by point, then by tile."""
    tiles, span = -(-length // TILE), matrix.shape[1]
    whole = np.zeros((len(matrix), tiles, (tiles - 1) * TILE + span))
    for tile in range(tiles):
        whole[:, tile, tile * TILE : tile * TILE + span] = matrix
    return whole[:, :, padding : padding + length].reshape(-1, length)
