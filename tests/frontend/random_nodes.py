"""The ways in which a random graph grows. They leave out the few corners where ONNX Runtime departs from ONNX."""

import numpy as np
from onnx import TensorProto

from frontend.random_graphs import UnfitError

GROWTHS = []


def growth(weight):
    def register(function):
        GROWTHS.extend([function] * weight)
        return function

    return register


@growth(4)
def activation(g):
    plain = ["Relu", "Sigmoid", "Tanh", "Erf", "Exp", "Neg", "Abs", "Softplus", "Softsign", "Selu", "HardSwish"]
    op = g.pick([*plain, "Gelu", "Mish", "Sin", "Elu", "LeakyRelu", "HardSigmoid", "Celu"])
    attributes = {"alpha": 0.375} if op in ("Elu", "LeakyRelu", "HardSigmoid", "Celu") else {}
    g.add(op, g.value("f"), exact=op in ("Relu", "Neg", "Abs"), **attributes)


@growth(1)
def rounding(g):
    x = g.value("f", exact=True)
    if g.chance(0.5):
        g.add(g.pick(["Floor", "Ceil", "Round", "Sign"]), x, exact=True)
    else:
        g.add(g.pick(["Sqrt", "Log", "Reciprocal"]), g.add("Abs", x, exact=True))


@growth(5)
def arithmetic(g):
    x = g.value("fi")
    op = g.pick(["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "PRelu"])
    g.add(op, *g.pick([(x, g.partner(x)), (g.partner(x), x)]), exact=op in ("Add", "Sub", "Max", "Min"))


@growth(1)
def division(g):
    x = g.value("fi")
    divisor = g.constant(g.pick([-3, -2, 2, 5]), x.array.dtype)
    if x.is_exact and g.chance(0.5):
        g.add("Mod", x, divisor, fmod=int(x.array.dtype.kind == "f" or g.chance(0.5)))
    else:
        g.add("Div", x, divisor)


@growth(1)
def power_or_clip(g):
    x = g.value("f")
    if g.chance(0.5):
        g.add("Pow", x, g.listed(g.pick([0, 1, 2, 3]), x.array.dtype))
    elif g.opset < 11:
        g.add("Clip", x, min=-0.5, max=1.0, exact=True)
    else:
        g.add("Clip", x, *(g.listed(b, x.array.dtype) if g.chance(0.7) else None for b in (-0.5, 1)), exact=True)


@growth(2)
def comparison(g):
    x = g.value("fi", exact=True)
    other = g.partner(x)
    if not other.is_exact:
        raise UnfitError
    condition = g.add(g.pick(["Less", "Greater", "Equal", "LessOrEqual"]), x, other)
    if g.chance(0.3):
        condition = g.add(g.pick(["And", "Or", "Xor"]), g.add("Not", condition), g.partner(condition))
    g.add("Where", condition, x, g.partner(x), exact=True)


@growth(2)
def cast(g):
    x = g.value(exact=True)
    to = g.pick([TensorProto.FLOAT] * 3 + [TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL])
    g.add("Cast", x, to=to, exact=True)


@growth(3)
def reduction(g):
    op = g.pick(["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"])
    x = g.value("fi" if op in ("Sum", "Max", "Min") else "f", filled=op != "Sum")
    axes = {"axes": g.axes(x.rank)} if g.chance(0.8) else {}
    if x.array.size == 0:
        axes = {"axes": [0]}
    since = {"axes": 13 if op == "Sum" else 18}
    g.add("Reduce" + op, x, keepdims=g.between(0, 1), since=since, exact=op in ("Max", "Min"), **axes)


@growth(1)
def arg_extreme(g):
    x = g.value("fi", exact=True, filled=True)
    last = {"select_last_index": g.between(0, 1)} if g.opset >= 12 else {}
    if g.chance(0.2):
        g.add("Hardmax", x, axis=g.axis(x.rank), exact=True)
    else:
        g.add(g.pick(["ArgMax", "ArgMin"]), x, axis=g.axis(x.rank), keepdims=g.between(0, 1), **last)


@growth(2)
def softmax(g):
    x = g.value("f")
    g.add(g.pick(["Softmax", "Softmax", "LogSoftmax"]), x, axis=g.axis(x.rank))


@growth(2)
def normalisation(g):
    x = g.value("f", range(2, 6), filled=True)
    op = g.pick(["BatchNormalization", "InstanceNormalization", "LayerNormalization", "LRN"])
    channels = x.shape[1:2]
    if op == "LRN":
        g.add(op, x, size=3, alpha=0.5, beta=g.pick([0.75, 0.5]))
    elif op == "LayerNormalization" and g.opset >= 17:
        axis = g.between(1, x.rank - 1)
        g.add(op, x, g.operand(x.shape[axis:]), g.operand(x.shape[axis:]), axis=axis, epsilon=0.25)
    elif op != "BatchNormalization":
        g.add("InstanceNormalization", x, g.operand(channels), g.operand(channels), epsilon=0.25)
    else:
        g.add(op, x, *(g.operand(channels) for _ in range(3)), g.constant(np.abs(g.numbers(channels)) + 0.5))


@growth(4)
def matrix_product(g):
    x = g.value("f", range(1, 6), filled=True)
    n = g.between(1, 19)
    if x.rank == 2 and g.chance(0.6):
        trans_a, trans_b = g.between(0, 1), g.between(0, 1)
        b = g.operand([x.shape[1 - trans_a], n][:: -1 if trans_b else 1])
        c = g.operand(g.pick([[n], [1], [x.shape[trans_a], n], [x.shape[trans_a], 1]]))
        g.add("Gemm", x, b, c, transA=trans_a, transB=trans_b, alpha=g.pick([1.0, 0.5]), beta=g.pick([1.0, -2.0]))
    elif x.rank >= 2 and g.chance(0.2):
        equation = g.pick(["...ij,...kj->...ik", "...ij,...ij->...i", "...ij,...ik"])
        g.add("Einsum", x, x, equation=equation)
    else:
        batch = [g.pick([1, extent]) for extent in x.shape[:-2]] if g.chance(0.4) else []
        g.add("MatMul", x, g.operand([*batch, x.shape[-1], n] if g.chance(0.9) else x.shape[-1:]))


def window(g, x, may_dilate):
    kernel = [g.between(1, 3) for _ in x.shape[2:]]
    attributes = {"kernel_shape": kernel, "strides": [g.pick([1, 1, 2, 3]) for _ in kernel]}
    if g.chance(0.2):
        attributes["strides"] = [min(stride, k) for stride, k in zip(attributes["strides"], kernel, strict=True)]
        return {**attributes, "auto_pad": g.pick(["SAME_UPPER", "SAME_LOWER"])}
    if may_dilate and g.chance(0.3):
        attributes["dilations"] = [g.between(1, 2) for _ in kernel]
    dilations = attributes.get("dilations", [1] * len(kernel))
    if any((k - 1) * d >= n for k, d, n in zip(kernel, dilations, x.shape[2:], strict=True)):
        raise UnfitError
    return {**attributes, "pads": [g.between(0, k - 1) for k in kernel * 2]}


@growth(6)
def convolution(g):
    x = g.value("f", range(3, 6), filled=True)
    attributes = window(g, x, may_dilate=True)
    channels = x.shape[1]
    group = g.pick([1] + [n for n in range(1, channels + 1) if channels % n == 0])
    per_group = g.pick([1, 2, 3, 8, 19] if group == 1 else [1, 1, 2])
    bias = g.operand([group * per_group]) if g.chance(0.6) else None
    if g.chance(0.75):
        weights = g.operand([group * per_group, channels // group, *attributes["kernel_shape"]])
        g.add("Conv", x, weights, bias, group=group, **attributes)
    else:
        if "pads" in attributes:
            attributes["output_padding"] = [g.between(0, stride - 1) for stride in attributes["strides"]]
        weights = g.operand([channels, per_group, *attributes["kernel_shape"]])
        g.add("ConvTranspose", x, weights, bias, group=group, **attributes)


@growth(3)
def pool(g):
    x = g.value("f", range(3, 6), filled=True)
    op = g.pick(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"])
    if op.startswith("Global"):
        g.add(op, x)
        return
    attributes = window(g, x, may_dilate=g.opset >= (10 if op == "MaxPool" else 19))
    if g.opset >= 19 and "pads" in attributes:
        attributes["ceil_mode"] = g.between(0, 1)
    if op == "AveragePool":
        g.add(op, x, count_include_pad=g.between(0, 1), **attributes)
    else:
        g.add(op, x, outputs=2 if x.is_exact and g.chance(0.3) else 1, exact=True, **attributes)


@growth(3)
def resize(g):
    x = g.value("f", [4], filled=True)
    scales = [1, 1, *(g.pick([0.5, 1, 1.5, 2, 2, 3]) for _ in range(2))]
    mode = g.pick(["nearest", "nearest", "linear", "cubic"])
    if g.opset < 11:
        g.add("Resize" if g.opset == 10 else "Upsample", x, g.listed(scales, np.float32), mode=mode)
        return
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": g.pick(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
        "nearest_mode": g.pick(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "exclude_outside": int(mode == "cubic" and g.chance(0.5)),
    }
    empty = g.constant([], np.float32)
    sizes = [int(extent * scale) for extent, scale in zip(x.shape, scales, strict=True)]
    # Where a scale leaves the extent as it is, ONNX Runtime may copy instead.
    if g.chance(0.5) and all(s == 1 or old != new for s, old, new in zip(scales, x.shape, sizes, strict=True)):
        g.add("Resize", x, empty, g.listed(scales, np.float32), **attributes)
    else:
        g.add("Resize", x, empty, empty, g.listed(sizes), **attributes)


@growth(3)
def reshape(g):
    x = g.value(filled=True)
    shape, rest = [], x.array.size
    for _ in range(g.between(0, 4)):
        shape.append(g.pick([n for n in range(1, rest + 1) if rest % n == 0]))
        rest //= shape[-1]
    shape.insert(g.between(0, len(shape)), g.pick([rest, -1]))
    coded = [0 if x.shape[axis : axis + 1] == [n] and g.chance(0.5) else n for axis, n in enumerate(shape)]
    g.add("Reshape", x, g.listed(coded), exact=True)


@growth(2)
def computed_shape(g):
    x = g.value(ranks=range(2, 6), filled=True)
    kept = g.rng.permutation(x.rank)[: g.between(1, x.rank - 1)]
    extents = g.add("Gather", g.add("Shape", x), g.constant(kept, np.int64))
    if g.chance(0.7):
        g.add("Reshape", x, g.add("Concat", extents, g.constant([-1], np.int64), axis=0), exact=True)
    elif g.chance(0.5):
        g.add("ConstantOfShape", extents, exact=True)
    else:
        limit = g.add("Gather", extents, g.constant(0, np.int64))
        g.add("Range", g.listed(g.between(-2, 8)), limit, g.listed(g.pick([1, 2, -1, -3])))


@growth(3)
def change_rank(g):
    x = g.value()
    units = [axis for axis, extent in enumerate(x.shape) if extent == 1]
    if units and g.chance(0.5):
        g.add("Squeeze", x, axes=units[g.between(0, len(units) - 1) :], since={"axes": 13}, exact=True)
    elif x.rank < 5 and g.chance(0.7):
        g.add("Unsqueeze", x, axes=[g.axis(x.rank + 1)], since={"axes": 13}, exact=True)
    else:
        g.add("Flatten", x, axis=g.between(0, x.rank), exact=True)


@growth(3)
def transpose(g):
    x = g.value(ranks=range(2, 9))
    g.add("Transpose", x, perm=g.rng.permutation(x.rank).tolist(), exact=True)


@growth(3)
def take_slice(g):
    x = g.value()
    axes = g.axes(x.rank)
    steps = [g.pick([1, 1, 1, 2, 3, -1, -2]) if g.opset >= 10 else 1 for _ in axes]
    starts = [g.pick([0, 0, 1, -3, g.between(-9, 9)]) if step > 0 else g.pick([-1, 3, 99]) for step in steps]
    ends = [g.pick([2**63 - 1, -1, g.between(-9, 9)]) if step > 0 else g.pick([-(2**63), 0, -4]) for step in steps]
    lists = {"starts": starts, "ends": ends, "axes": axes} | ({"steps": steps} if g.opset >= 10 else {})
    g.add("Slice", x, since=dict.fromkeys(lists, 10), exact=True, **lists)


@growth(3)
def split_or_join(g):
    x = g.value()
    axis = g.axis(x.rank)
    if g.chance(0.4):
        cut = g.between(0, x.shape[axis])
        g.add("Split", x, axis=axis, split=[cut, x.shape[axis] - cut], since={"split": 13}, outputs=2, exact=True)
        return
    shape = x.shape
    shape[axis] = g.extent()
    parts = [x, g.operand(shape, x.array.dtype), *(v for v in g.values[-3:] if v.shape == x.shape)]
    g.add("Concat", *(parts[position] for position in g.rng.permutation(len(parts))), axis=axis, exact=True)


@growth(2)
def pad(g):
    x = g.value("fi", range(1, 6), filled=True)
    mode = g.pick(["constant", "constant", "reflect", "edge"])
    least = -1 if mode == "constant" and min(x.shape) > 2 else 0
    pads = [g.pick([0, g.between(least, min(2, extent - 1))]) for extent in x.shape * 2]
    if g.opset >= 11 and g.chance(0.5):
        g.add("Pad", x, g.listed(pads), g.listed(3, x.array.dtype), mode=mode, exact=True)
    else:
        g.add("Pad", x, pads=pads, mode=mode, since={"pads": 11}, exact=True)


@growth(2)
def repeat(g):
    x = g.value(ranks=range(5), filled=True)
    if g.chance(0.5):
        g.add("Tile", x, g.listed([g.between(1, 2) for _ in x.shape]), exact=True)
    else:
        shape = [g.between(1, 3) if extent == 1 else g.pick([1, extent]) for extent in [1, *x.shape]]
        g.add("Expand", x, g.listed(shape[g.between(0, 1) :]), exact=True)


@growth(2)
def gather(g):
    x = g.value(ranks=range(1, 5), filled=True)
    axis = g.axis(x.rank)
    op = g.pick(["Gather", "Gather", "GatherElements"])
    shape = [g.between(1, 3) for _ in range(g.between(0, 2))] if op == "Gather" else [g.between(1, n) for n in x.shape]
    indices = g.rng.integers(-x.shape[axis], x.shape[axis], shape)
    g.add(op, x, g.listed(indices, g.pick([np.int32, np.int64])), axis=axis, exact=True)


@growth(1)
def rearrange(g):
    op = g.pick(["DepthToSpace", "SpaceToDepth", "Trilu"])
    if op == "Trilu":
        g.add(op, g.value("f", range(2, 6)), g.listed(g.between(-2, 2)), upper=g.between(0, 1), exact=True)
    else:
        mode = {"mode": g.pick(["DCR", "CRD"])} if op == "DepthToSpace" and g.opset >= 11 else {}
        g.add(op, g.value("f", [4]), blocksize=2, exact=True, **mode)


@growth(1)
def quantise(g):
    scale, zero = g.listed(0.25, np.float32), g.listed(g.between(0, 100), g.pick([np.uint8, np.int8]))
    steps = g.add("QuantizeLinear", g.value("f", exact=True), scale, zero)
    g.add("DequantizeLinear", steps, scale, zero, exact=True)
