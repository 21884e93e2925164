"""Exports through tf2onnx. Needs tensorflow and tf2onnx."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import layers

from benchmarks.exports.case import Export, Feed, main

RNG = np.random.default_rng(0)


def exported(make: Callable[[], Callable[..., Any]], draw: Callable[[int, int], Sequence[Any]]) -> Export:
    """The axes that differ between two runs are open."""

    def export(path: Path) -> list[Feed]:
        keras.utils.set_random_seed(0)
        network, runs = make(), [draw(2, 3), draw(1, 5)]
        network(*map(tf.constant, runs[0]))  # Makes the weights.
        signature = [
            tf.TensorSpec([m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)], a.dtype, f"input{k}")
            for k, (a, b) in enumerate(zip(*runs, strict=True))
        ]
        tf2onnx.convert.from_function(tf.function(network), signature, output_path=str(path))
        return [{f"input{k}": x for k, x in enumerate(run)} for run in runs]

    return export


def floats(*shape: int) -> Any:
    return RNG.standard_normal(shape, np.float32)


def layered(*stack: Any) -> Callable[..., Any]:
    network = keras.Sequential(list(stack))
    return lambda x: network(x, training=False)


def cross_attention() -> Callable[..., Any]:
    attend, normalise = layers.MultiHeadAttention(2, 8), layers.LayerNormalization()
    return lambda own, other: normalise(own + attend(own, other))


def best_boxes(image: Any, corners: Any, scores: Any) -> Any:
    boxes = tf.concat([tf.sigmoid(corners) / 2, tf.sigmoid(corners) / 2 + 0.4], 1)
    kept = tf.gather(boxes, tf.image.non_max_suppression(boxes, scores, 6, 0.5))
    crops = tf.image.crop_and_resize(image, kept, tf.zeros(tf.shape(kept)[:1], tf.int32), (4, 4))
    return tf.squeeze(tf.reduce_max(crops, (1, 2)))


def pooled_segments(rows: Any, ids: Any) -> Any:
    values, positions = tf.unique(ids)
    sums = tf.math.unsorted_segment_sum(rows, positions, tf.size(values))
    return values, tf.boolean_mask(sums, sums[:, 0] > -1), tf.math.top_k(tf.cumsum(rows), 2).values


def balanced(rows: Any) -> Any:
    def step(count: Any, plan: Any) -> Any:
        plan /= tf.reduce_sum(plan, 0)
        return count + 1, plan / tf.reduce_sum(plan, 1, keepdims=True)

    return tf.while_loop(lambda count, _: count < tf.shape(rows)[0], step, [0, tf.exp(rows)])[1]


EXPORTS = {
    "tf2onnx_masked_lstm": exported(
        lambda: layered(
            layers.Embedding(50, 8, mask_zero=True), layers.Bidirectional(layers.LSTM(6)), layers.Dense(3, "softmax")
        ),
        lambda b, s: [np.pad(RNG.integers(1, 50, (b, 2 * s), np.int32), ((0, 0), (0, 2)))],
    ),
    "tf2onnx_conv_lstm": exported(
        lambda: layered(layers.ConvLSTM2D(4, 3, padding="same", return_sequences=True), layers.GlobalMaxPool3D()),
        lambda b, s: [floats(b, s, 8, 8, 2)],
    ),
    "tf2onnx_mobilenet_v3": exported(
        lambda: layered(keras.applications.MobileNetV3Small((None, None, 3), weights=None, include_top=False)),
        lambda b, s: [128 + 50 * floats(b, 32 * s, 24 * s, 3)],
    ),
    "tf2onnx_cross_attention": exported(cross_attention, lambda b, s: [floats(b, s, 16), floats(b, 3 * s, 16)]),
    "tf2onnx_boxes": exported(
        lambda: best_boxes, lambda b, s: [floats(1, 8 * s, 8 * s, 3), floats(4 * s * b, 2), floats(4 * s * b)]
    ),
    "tf2onnx_segments": exported(
        lambda: pooled_segments, lambda b, s: [floats(4 * s, 5), RNG.integers(0, 3 + b, 4 * s, np.int32)]
    ),
    "tf2onnx_while_loop": exported(lambda: balanced, lambda b, s: [floats(s, 3 * b)]),
}

if __name__ == "__main__":
    main(EXPORTS, __doc__)
