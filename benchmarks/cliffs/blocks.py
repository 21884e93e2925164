"""The blocks of common networks, as exporters write them."""

import numpy as np

from benchmarks.cliffs.sketch import Family, Sketch, batch, image, signal, tokens

FIRST_TWO = slice(0, 2)
LAST_TWO = slice(2, 4)


def bottleneck(g: Sketch) -> str:
    x, channels = image(g)
    y = g.node("Relu", g.conv(x, channels, channels // 2))
    y = g.node("Relu", g.conv(y, channels // 2, channels // 2, 3))
    return g.node("Relu", g.node("Add", g.conv(y, channels // 2, channels), x))


def inverted_bottleneck(g: Sketch) -> str:
    x, channels = image(g)
    wide = 4 * channels
    y = g.silu(g.conv(x, channels, wide))
    y = g.silu(g.conv(y, wide, wide, g.option("side", 3, 5), g.option("stride", 1, 2), group=wide))
    if g.option("excited", False, True):
        gate = g.node("Relu", g.conv(g.node("GlobalAveragePool", y), wide, channels))
        y = g.node("Mul", y, g.node("Sigmoid", g.conv(gate, channels, wide)))
    return g.conv(y, wide, channels)


def shuffle_unit(g: Sketch) -> str:
    x, channels = image(g, multiple=2)
    half = channels // 2
    kept, y = g.several(2, "Split", x, axis=1, num_outputs=2)
    y = g.conv(g.conv(g.node("Relu", g.conv(y, half, half)), half, half, 3, group=half), half, half)
    both = g.node("Concat", kept, g.node("Relu", y), axis=1)
    groups = g.node("Reshape", both, g.shape_like(x, slice(0, 1), 2, half, LAST_TWO))
    shuffled = g.node("Reshape", g.node("Transpose", groups, perm=[0, 2, 1, 3, 4]), g.node("Shape", x))
    return g.conv(shuffled, channels, channels)


def convnext_block(g: Sketch) -> str:
    x, channels = image(g)
    y = g.layer_norm(g.node("Transpose", g.conv(x, channels, channels, 7, group=channels), perm=[0, 2, 3, 1]), channels)
    y = g.linear(g.node("Gelu", g.linear(y, channels, 4 * channels)), 4 * channels, channels)
    return g.node("Add", x, g.node("Transpose", y, perm=[0, 3, 1, 2]))


def group_norm_block(g: Sketch) -> str:
    x, channels = image(g, multiple=8)
    y = g.conv(x, channels, channels, 3)
    groups = g.node("InstanceNormalization", g.node("Reshape", y, [0, 8, -1]), np.ones(8), np.zeros(8))
    y = g.node("Mul", g.node("Reshape", groups, g.node("Shape", y)), g.weights(channels, 1, 1))
    return g.conv(g.silu(g.node("Add", y, g.weights(channels, 1, 1))), channels, channels)


def pyramid_pooling(g: Sketch) -> str:
    x, channels = image(g)
    y = g.silu(g.conv(x, channels, channels // 2))
    pools = [g.node("MaxPool", y, kernel_shape=[side] * 2, pads=[side // 2] * 4) for side in (5, 9, 13)]
    return g.conv(g.node("Concat", y, *pools, axis=1), channels // 2 * 4, channels)


def upsampling_block(g: Sketch) -> str:
    x, channels = image(g)
    coarse = g.conv(x, channels, channels, 3, 2)
    size = g.node("Concat", g.shape_like(coarse, FIRST_TWO), g.shape_like(x, LAST_TWO), axis=0)
    fine = g.node("Resize", coarse, "", "", size, mode=g.option("", "nearest", "linear"))
    return g.conv(g.node("Concat", fine, x, axis=1), 2 * channels, channels, g.option("side", 1, 3))


def pixel_shuffle_block(g: Sketch) -> str:
    x, channels = image(g)
    return g.node("DepthToSpace", g.conv(x, channels, 48, 3), blocksize=4, mode="CRD")


def detection_head(g: Sketch) -> str:
    x, channels = image(g)
    y = g.node("Reshape", g.conv(x, channels, 255), g.shape_like(x, slice(0, 1), 3, 85, LAST_TWO))
    return g.node("Reshape", g.node("Sigmoid", g.node("Transpose", y, perm=[0, 1, 3, 4, 2])), [0, -1, 85])


def attended(g: Sketch, x: str, width: int, head: int) -> str:
    shape = g.shape_like(x, FIRST_TWO, width // head, head)
    query, key, value = (
        g.node("Transpose", g.node("Reshape", g.linear(x, width, width), shape), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    weights = g.node("Softmax", g.node("Mul", g.node("MatMul", query, key), head**-0.5))
    mixed = g.node("Transpose", g.node("MatMul", weights, value), perm=[0, 2, 1, 3])
    return g.linear(g.node("Reshape", mixed, g.node("Shape", x)), width, width)


def attention(g: Sketch) -> str:
    x, width = tokens(g, multiple=64)
    return attended(g, x, width, g.option("head", 32, 64))


def attention_over_pixels(g: Sketch) -> str:
    channels = g.pick(128, 256)
    x = g.input(batch(g), channels, g.extent("height", 14, 32), g.extent("width", 14, 32))
    y = g.node("Transpose", g.node("Reshape", g.conv(x, channels, channels), [0, 0, -1]), perm=[0, 2, 1])
    y = attended(g, g.layer_norm(y, channels), channels, 32)
    return g.node("Reshape", g.node("Transpose", y, perm=[0, 2, 1]), g.node("Shape", x))


def window_attention(g: Sketch) -> str:
    width, side = g.pick(96, 192), 7
    x = g.input(batch(g), g.extent("height", 28, 56), g.extent("width", 28, 56), width)
    sides = g.shape_like(x, slice(1, 3))
    missing = g.node("Mod", g.node("Sub", side, g.node("Mod", sides, side)), side)
    y = g.node("Pad", g.layer_norm(x, width), g.node("Concat", [0, 0], missing, axis=0), "", [1, 2])
    down, across = g.several(2, "Split", g.node("Div", g.shape_like(y, slice(1, 3)), side), num_outputs=2)
    windows = g.node("Reshape", y, g.node("Concat", [-1], down, [side], across, [side, width], axis=0))
    windows = g.node("Reshape", g.node("Transpose", windows, perm=[0, 1, 3, 2, 4, 5]), [-1, side * side, width])
    windows = g.node(
        "Reshape", attended(g, windows, width, 32), g.node("Concat", [-1], down, across, [side, side, width], axis=0)
    )
    y = g.node("Reshape", g.node("Transpose", windows, perm=[0, 1, 3, 2, 4, 5]), g.node("Shape", y))
    return g.node("Add", x, g.node("Slice", y, [0, 0], sides, [1, 2]))


def feed_forward(g: Sketch) -> str:
    x, width = tokens(g)
    y = g.layer_norm(x, width)
    hidden = g.linear(y, width, 2 * width)
    is_gated = g.option("gated", False, True)
    hidden = g.node("Mul", g.silu(hidden), g.linear(y, width, 2 * width)) if is_gated else g.node("Gelu", hidden)
    return g.node("Add", x, g.linear(hidden, 2 * width, width))


def vocoder_block(g: Sketch) -> str:
    x, channels = signal(g)
    y = g.node("InstanceNormalization", x, g.weights(channels), g.weights(channels))
    snake = g.node("Add", y, g.node("Pow", g.node("Sin", g.node("Mul", y, g.weights(channels, 1))), 2.0))
    y = g.conv(snake, channels, channels, g.option("side", 3, 7), dilation=g.option("dilation", 1, 5), rank=1)
    return g.node("Add", x, y)


def unrolled_recurrence(g: Sketch) -> str:
    width, steps = g.width(64, 256), g.option("steps", 16, 64)
    x = g.input(g.extent("batch", 1, 16), steps, width)
    weights = g.weights(width, width)
    states = [g.node("Gather", x, 0, axis=1)]
    for step in range(1, steps):
        total = g.node("Add", g.node("MatMul", states[-1], weights), g.node("Gather", x, step, axis=1))
        states.append(g.node("Tanh", total))
    return g.node("Concat", *states, axis=1)


BLOCKS: list[Family] = [
    *(bottleneck, inverted_bottleneck, shuffle_unit, convnext_block, group_norm_block, pyramid_pooling),
    *(upsampling_block, pixel_shuffle_block, detection_head),
    *(attention, attention_over_pixels, window_attention, feed_forward, vocoder_block, unrolled_recurrence),
]
