"""Graphs of about one operator, from every family."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from benchmarks.cliffs.sketch import Family, Sketch, batch, image, signal, tensor, tokens


def shape_of(g: Sketch, x: str) -> tuple[int, ...]:
    return tuple(g.inputs[x].shape)


def like(g: Sketch, x: str) -> str:
    """Another input of the same declared shape."""
    name = g.input(*shape_of(g, x))
    g.declared[-1].type.CopyFrom(next(value.type for value in g.declared if value.name == x))
    return name


def convolution(g: Sketch) -> str:
    x, channels = image(g)
    return g.conv(
        x, channels, g.width(channels, 2 * channels, 32), g.option("side", 1, 3, 3, 5), g.option("stride", 1, 2)
    )


def stem(g: Sketch) -> str:
    x = g.input(batch(g), 3, g.extent("height", 224, 384), g.extent("width", 224, 512))
    side, stride = g.option("side and stride", (3, 1), (3, 2), (7, 2), (4, 4), (16, 16))
    return g.conv(x, 3, g.width(32, 64, 96), side, stride)


def dilated_convolution(g: Sketch) -> str:
    x, channels = image(g)
    return g.conv(x, channels, g.width(64, 128), 3, dilation=g.option("dilation", 2, 4, 12, 24))


def grouped_convolution(g: Sketch) -> str:
    x, channels = image(g, multiple=8)
    groups = g.option("groups", 2, 8, channels // 4, channels, channels)
    return g.conv(x, channels, channels, g.option("side", 3, 3, 5, 7), g.option("stride", 1, 2), group=groups)


def convolution_1d(g: Sketch) -> str:
    x, channels = signal(g)
    window = {"side": g.option("side", 3, 7, 11), "dilation": g.option("dilation", 1, 3, 5)}
    return g.conv(x, channels, channels, rank=1, group=g.option("groups", 1, 1, channels), **window)


def convolution_3d(g: Sketch) -> str:
    channels = g.width(16, 32)
    x = g.input(1, channels, g.extent("depth", 8, 16), g.extent("height", 28), g.extent("width", 28))
    return g.conv(x, channels, channels, 3, g.option("stride", 1, 2), rank=3)


def transposed_convolution(g: Sketch) -> str:
    rank = g.option("rank", 1, 2, 2)
    x, channels = signal(g) if rank == 1 else image(g)
    side, stride = g.option("side and stride", (2, 2), (4, 2), (3, 2), (16, 8) if rank == 1 else (3, 1))
    weights = g.weights(channels, channels // 2, *[side] * rank)
    return g.node("ConvTranspose", x, weights, strides=[stride] * rank, pads=[(side - stride) // 2] * 2 * rank)


def deformable_convolution(g: Sketch) -> str:
    channels, height, width = g.width(32, 64), g.extent("height", 28, 64), g.extent("width", 28, 64)
    x, offsets = g.input(1, channels, height, width), g.input(1, 18, height, width)
    return g.node("DeformConv", x, g.weights(channels, channels, 3, 3), offsets, pads=[1] * 4)


def pooling(g: Sketch) -> str:
    rank = g.option("rank", 1, 2, 2)
    x, _ = signal(g) if rank == 1 else image(g)
    side, stride = g.option(
        "side and stride", (2, 2), (3, 2), (3, 1), (5, 1), (13, 1), (64, 1) if rank == 1 else (7, 4)
    )
    window = {"kernel_shape": [side] * rank, "strides": [stride] * rank, "pads": [(side - 1) // 2] * 2 * rank}
    return g.node(g.option("", "MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"), x, **window)


def global_pooling(g: Sketch) -> str:
    return g.node(g.option("", "GlobalAveragePool", "GlobalMaxPool"), image(g)[0])


def projection(g: Sketch) -> str:
    x, width = tokens(g)
    return g.linear(x, width, g.width(10, width, 4 * width))


def classifier(g: Sketch) -> str:
    width, classes = g.width(512, 2048), g.width(1000, 8000)
    x = g.input(g.extent("batch", 1, 4, 32), width)
    return g.node("Gemm", x, g.weights(classes, width), g.weights(classes), transB=1)


def product_of_inputs(g: Sketch) -> str:
    heads, rows, columns = g.extent("heads", 1, 12), g.extent("rows", 1, 64, 300), g.extent("columns", 64, 512)
    depth = g.extent("depth", 32, 64, 512)
    if g.option("transposed", False, True):
        second = g.node("Transpose", g.input(heads, columns, depth), perm=[0, 2, 1])
        return g.node("MatMul", g.input(heads, rows, depth), second)
    return g.node("MatMul", g.input(heads, rows, depth), g.input(heads, depth, columns))


def einsum(g: Sketch) -> str:
    equation = g.option(
        "", "bik,bjk->bij", "bhid,bhjd->bhij", "ij,jk,kd->id", "bi,oij,bj->bo", "bik,bik->bi", "ij,ik,jd->kd"
    )
    usual = {"b": (8, 32), "h": (4,), "d": (16, 64), "o": (16, 32)}
    extents = {letter: g.extent(letter, *usual.get(letter, (64, 128, 256))) for letter in sorted(set(equation))}
    terms = equation.partition("->")[0].split(",")
    return g.node("Einsum", *(g.input(*(extents[letter] for letter in term)) for term in terms), equation=equation)


def integer_product(g: Sketch) -> str:
    x, width = tokens(g)
    rounded, _, zero = g.several(3, "DynamicQuantizeLinear", x)
    return g.node("MatMulInteger", rounded, g.rng.integers(-64, 64, (width, width), np.int8), zero)


def quantisation(g: Sketch) -> str:
    rounded = g.node("QuantizeLinear", tensor(g), 0.02, np.uint8(128))
    return g.node("DequantizeLinear", rounded, 0.02, np.uint8(128)) if g.option("and back", False, True) else rounded


def activation(g: Sketch) -> str:
    names = "Relu Sigmoid Tanh Gelu Erf Exp Softplus Mish Elu Selu HardSwish LeakyRelu Softsign Round Sign Abs"
    return g.node(g.option("", *names.split()), tensor(g))


def function(g: Sketch) -> str:
    operator = g.option("", "Log", "Sqrt", "Reciprocal", "Sin", "Cos", "Tan", "Atan", "Sinh", "Asinh", "Pow")
    x = g.node("Add", tensor(g), 2.5)
    return g.node(operator, x, g.option("to", 2.0, 3.0, 0.5, 0.3, -1.5)) if operator == "Pow" else g.node(operator, x)


def arithmetic(g: Sketch) -> str:
    x = tensor(g)
    axis = g.option("along", None, 1, -1)
    shape = [
        extent if position == (axis or 0) % g.inputs[x].ndim else 1 for position, extent in enumerate(shape_of(g, x))
    ]
    other = like(g, x) if axis is None else g.input(*shape, low=1)
    operator = g.option("", "Add", "Mul", "Div", "Max", "Greater", "Where", "Mod")
    if operator == "Where":
        return g.node(operator, g.node("Less", x, 0.0), x, other)
    return g.node(operator, x, other, **({"fmod": 1} if operator == "Mod" else {}))


def cast(g: Sketch) -> str:
    return g.node(
        "Cast", tensor(g), to=getattr(TensorProto, g.option("to", "FLOAT16", "INT32", "INT64", "BOOL", "DOUBLE"))
    )


def reduction(g: Sketch) -> str:
    operator = g.option("", "ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp")
    return g.node(operator, tensor(g), np.array(g.option("over", [1], [-1], [-2], [-2, -1], [0, 2], []), np.int64))


def arg_max(g: Sketch) -> str:
    return g.node("ArgMax", tensor(g), axis=g.option("axis", 1, -1))


def softmax(g: Sketch) -> str:
    return g.node(g.option("", "Softmax", "Softmax", "LogSoftmax"), tensor(g), axis=g.option("axis", 1, -1))


def normalisation(g: Sketch) -> str:
    operator = g.option("", "Layer", "Instance", "Batch", "Lp", "LRN")
    if operator == "Layer":
        return g.layer_norm(*tokens(g))
    x, channels = image(g)
    if operator == "LRN":
        return g.node(operator, x, size=5)
    statistics = [g.weights(channels), np.ones(channels)] if operator == "Batch" else []
    parameters = [] if operator == "Lp" else [g.weights(channels), g.weights(channels), *statistics]
    return g.node(f"{operator}Normalization", x, *parameters, **({"axis": 1} if operator == "Lp" else {}))


def transposition(g: Sketch) -> str:
    x = tensor(g)
    orders = (
        [[0, 2, 1], [1, 0, 2]] if g.inputs[x].ndim == 3 else [[0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2], [0, 2, 1, 3]]
    )
    return g.node("Transpose", x, perm=g.option("order", *orders))


def depth_and_space(g: Sketch) -> str:
    return g.node("DepthToSpace", image(g, multiple=4)[0], blocksize=2, mode=g.option("", "DCR", "CRD"))


def rearrangement(g: Sketch) -> str | list[str]:
    x = tensor(g)
    operator, axis = g.option("", "Concat", "Split", "Slice", "Tile", "Trilu"), g.option("axis", 1, -1)
    if operator == "Concat":
        return g.node(operator, x, like(g, x), axis=axis)
    if operator == "Split":
        return g.several(2, operator, x, axis=axis, num_outputs=2)
    if operator == "Slice":
        start, end, step = g.option("range", (1, -1, 1), (0, 1 << 30, 2), (-1, -(1 << 30), -1))
        return g.node(operator, x, [start], [end], [axis], [step])
    repeats = np.ones(g.inputs[x].ndim, np.int64)
    repeats[axis] = 2
    return g.node(operator, x, repeats) if operator == "Tile" else g.node(operator, x)


def padding(g: Sketch) -> str:
    return g.node("Pad", image(g)[0], [0, 0, 2, 2] * 2, mode=g.option("", "constant", "reflect", "edge"))


def resize(g: Sketch) -> str:
    mode, scale = g.option("", "nearest", "linear", "linear", "cubic"), g.option("by", 2.0, 2.0, 0.5, 1.5)
    return g.node("Resize", image(g)[0], "", [1, 1, scale, scale], mode=mode)


def thumbnail(g: Sketch) -> str:
    x = g.input(1, 3, g.extent("height", 480, 1080), g.extent("width", 640, 1920))
    options: dict[str, Any] = {"mode": g.option("", "linear", "cubic"), "antialias": g.option("antialias", 0, 1)}
    return g.node("Resize", x, "", "", [1, 3, 224, 224], **options)


def grid_sample(g: Sketch) -> str:
    x, _ = image(g)
    count, _, height, width = shape_of(g, x)
    grid = g.input(count, g.extent("rows", height), g.extent("columns", width), 2, low=-1.1, high=1.1)
    return g.node(
        "GridSample", x, grid, mode=g.option("", "linear", "linear", "nearest"), padding_mode=g.pick("zeros", "border")
    )


def roi_align(g: Sketch) -> str:
    x, count = g.input(1, g.width(64, 256), g.extent("height", 50), g.extent("width", 68)), g.extent("boxes", 20, 200)
    corners = np.sort(g.rng.uniform(0, 50, (count.value, 2, 2)), axis=1).reshape(-1, 4).astype(np.float32)
    bins = {"output_height": 7, "output_width": 7, "sampling_ratio": g.option("samples", 0, 2)}
    return g.node("RoiAlign", x, g.given([count, 4], corners), g.indices(1, count), **bins)


def embedding(g: Sketch) -> str:
    return g.node(
        "Gather", g.weights(8000, g.width(64, 768)), g.indices(8000, batch(g), g.extent("sequence", 512, 2048))
    )


def gather(g: Sketch) -> str:
    x, _ = tokens(g)
    operator, axis = g.option("", "Gather", "GatherElements", "GatherND"), g.option("axis", 1, 2)
    shape = shape_of(g, x)
    if operator == "GatherND":
        return g.node(operator, x, g.indices(shape[1], shape[0], g.extent("count", 1000), 1), batch_dims=1)
    indices = g.indices(shape[axis], *(shape if operator == "GatherElements" else [g.extent("count", 300)]))
    return g.node(operator, x, indices, axis=axis)


def scatter(g: Sketch) -> str:
    rows, width, count = g.extent("rows", 1000, 10000), g.width(16, 128), g.extent("count", 1000, 10000)
    x, updates = g.input(rows, width), g.input(count, width)
    if g.option("slices", False, True):
        return g.node("ScatterND", x, g.indices(rows.value, count, 1), updates, reduction="add")
    return g.node("ScatterElements", x, g.indices(rows.value, count, width), updates, reduction="add")


def one_hot(g: Sketch) -> str:
    classes = g.width(20, 1000)
    return g.node("OneHot", g.indices(classes, g.extent("count", 500, 4000)), classes, [0.0, 1.0])


def top_k(g: Sketch) -> list[str]:
    x = g.input(g.extent("batch", 1, 8, 64), g.extent("classes", 1000, 8400, 50257))
    return g.several(2, "TopK", x, [g.option("k", 1, 5, 50, 300, 1000)])


def running_sum(g: Sketch) -> str:
    return g.node("CumSum", tensor(g), g.option("axis", 1, -1))


def selection(g: Sketch) -> str:
    x, _ = tokens(g)
    is_kept = g.node("Greater", x, g.option("above", 0.0, 1.9))
    if g.option("", "NonZero", "Compress") == "NonZero":
        return g.node("NonZero", is_kept)
    return g.node("Compress", x, g.node("Reshape", is_kept, [-1]))


def unique(g: Sketch) -> list[str]:
    return g.several(4, "Unique", g.indices(g.option("of", 100, 100000), g.extent("count", 5000, 50000)))


def suppression(g: Sketch) -> str:
    count = g.extent("boxes", 1000, 8400)
    boxes = g.rng.uniform([0, 0, 20, 20], [640, 640, 150, 150], (1, count.value, 4)).astype(np.float32)
    scores = g.input(1, g.pick(1, 20), count, low=0, high=1)
    limits = [100], [0.5], [g.option("above", 0.5, 0.95)]
    return g.node("NonMaxSuppression", g.given([1, count, 4], boxes), scores, *limits, center_point_box=1)


def recurrence(g: Sketch) -> str:
    operator, gates = g.option("", ("LSTM", 4), ("LSTM", 4), ("GRU", 3), ("RNN", 1))
    width, hidden, ways = g.width(64, 256), g.width(64, 256), g.option("directions", 1, 2)
    x = g.input(g.extent("sequence", 20, 200), g.extent("batch", 1, 1, 16), width)
    weights = [g.weights(ways, gates * hidden, depth, fan_in=2 * depth) for depth in (width, hidden)]
    direction = "forward" if ways == 1 else "bidirectional"
    return g.node(operator, x, *weights, g.weights(ways, 2 * gates * hidden), hidden_size=hidden, direction=direction)


def loop(g: Sketch) -> str:
    """A state that decays, whose every step is collected."""
    width, steps = g.width(64, 1024), g.extent("steps", 100, 1000)
    x = g.input(steps, width)
    appends = g.option("appends", False, True)
    nodes = [
        helper.make_node("Gather", [x, "step"], ["row"]),
        helper.make_node("Add", ["state", "row"], ["total"]),
        helper.make_node("Tanh", ["total"], ["next"]),
        helper.make_node("Identity", ["go"], ["go_on"]),
        helper.make_node(*(("SequenceInsert", ["rows", "next"]) if appends else ("Identity", ["next"])), ["kept"]),
    ]
    scalars = [
        helper.make_tensor_value_info(*each, []) for each in (("step", TensorProto.INT64), ("go", TensorProto.BOOL))
    ]
    carried = [helper.make_empty_tensor_value_info(name) for name in (["state", "rows"] if appends else ["state"])]
    results = [helper.make_empty_tensor_value_info(name) for name in ("go_on", "next", "kept")]
    body = helper.make_graph(nodes, "body", scalars + carried, results)
    count = g.node("Squeeze", g.shape_like(x, slice(0, 1)))
    _, kept = g.several(
        2, "Loop", count, True, np.zeros(width), *([g.node("SequenceEmpty")] if appends else []), body=body
    )
    return g.node("ConcatFromSequence", kept, axis=0, new_axis=1) if appends else kept


def fourier(g: Sketch) -> str:
    x = g.input(g.extent("batch", 1, 16), g.extent("length", 400, 1024, 8192), g.option("parts", 1, 2))
    return g.node("DFT", x, inverse=g.option("inverse", 0, 1))


def spectrogram(g: Sketch) -> str:
    frame = g.option("frame", 20, 400, 512, 2048)
    return g.node("STFT", g.input(1, g.extent("length", 16000, 48000), 1), frame // 4, np.hanning(frame))


def mapper(g: Sketch) -> str:
    count, keys = g.extent("count", 5000, 50000), g.option("keys", 50, 20000)
    if g.option("", "strings", "integers") == "integers":
        table = {"keys_int64s": range(0, 7 * keys, 7), "values_floats": g.rng.random(keys).tolist()}
        return g.node("LabelEncoder", g.indices(7 * keys, count), **table)
    words = np.array([f"word{number}" for number in g.rng.integers(keys, size=count.value)], object)
    return g.node(
        "CategoryMapper",
        g.given([count], words),
        cats_strings=[f"word{n}" for n in range(keys)],
        cats_int64s=range(keys),
    )


def scaler(g: Sketch) -> str:
    width = g.width(8, 100)
    x = g.node("Scaler", g.input(g.extent("rows", 10000, 50000), width), offset=[0.5] * width, scale=[2.0] * width)
    return g.node("Normalizer", x, norm="L2")


OPERATORS: list[Family] = [
    *(convolution, stem, dilated_convolution, grouped_convolution, convolution_1d, convolution_3d),
    *(transposed_convolution, deformable_convolution, pooling, global_pooling),
    *(projection, classifier, product_of_inputs, einsum, integer_product, quantisation),
    *(activation, function, arithmetic, cast, reduction, arg_max, softmax, normalisation),
    *(transposition, depth_and_space, rearrangement, padding, resize, thumbnail, grid_sample, roi_align),
    *(embedding, gather, scatter, one_hot, top_k, running_sum, selection, unique, suppression),
    *(recurrence, loop, fourier, spectrogram, mapper, scaler),
]
