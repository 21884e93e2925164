"""Seeded graphs whose ranks vary in several ways at once, against ONNX Runtime."""

import contextlib
import os

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from oracle_models import Model, integers

COUNT = 25 * int(os.environ.get("TILEWRIGHT_TEST_FACTOR", "1"))
WEIGHTS = {"all": integers(-1), "front": integers(0), "zero": np.int64(0), "yes": np.bool_(True), "w": (3,)}

# Each makes {y} from {a} and {b}. Names with {y} in them are its own.
PLAIN = [
    "{y} = Tanh({a})",
    "{y} = Mul({a}, {b})",
    "{y} = Add({a}, w)",
    "{y} = Softmax<axis=0>({a})",
    "{y} = Transpose({a})",
    "{y} = Squeeze({a})",
    "{y} = Unsqueeze({a}, front)",
    "{y} = Reshape({a}, all)",
    "{y} = ReduceSum<keepdims=0>({a}, front)",
    "{y} = Concat<axis=0>({a}, {b})",
    "{y}s = Shape({b}) {y} = Expand({a}, {y}s)",
    "{y}s = Shape({a}) {y}r = Size({y}s) {y}f = CastLike({y}r, w) {y} = Add({b}, {y}f)",
    "{y}s = SequenceConstruct({a}, {b}) {y} = SequenceAt({y}s, k)",
]


def draw_node(rng, names, name, depth=0):
    def inner(suffix, more=()):
        return draw_node(rng, [*names, *more], name + suffix, depth + 1)

    kind = rng.random() if depth < 2 else 1
    if kind < 0.2:
        branches = (
            f"{side}_branch = g{name}{side} () => ({name}{side}) {{ {inner(side)} }}" for side in ("then", "else")
        )
        return f"{name} = If<{', '.join(branches)}>({rng.choice(['c', 'd'])})"
    if kind < 0.27:
        body = f"(int64 {name}i, bool {name}c, {name}v) => ({name}c, {name}u) {{ {inner('u', [name + 'v'])} }}"
        return f"{name} = Loop<body = g{name} {body}>(k, yes, {rng.choice(names)})"
    a, b = names[-1], rng.choice(names[-4:])
    return str(rng.choice(PLAIN)).format(y=name, a=a, b=b)


def draw_model(rng):
    names, nodes = ["x", "z"], []
    for k in range(rng.integers(2, 7)):
        nodes.append(draw_node(rng, names, f"v{k}"))
        names.append(f"v{k}")
    inputs = "float[n,3] x, float[m,1,3] z, bool c, bool d, int64 k"
    sizes = rng.integers(1, 4, (8, 2)).tolist()
    runs = [[(n, 3), (m, 1, 3), *(rng.random(2) < 0.5), rng.integers(2)] for n, m in sizes]
    return Model(f"({inputs}) => ({names[-1]}, {names[-2]}) {{ {' '.join(nodes)} }}", runs, WEIGHTS)


@pytest.mark.parametrize("seed", range(COUNT))
def test_one_library_gives_each_run_that_onnx_runtime_accepts(seed, make_model, make_data_set, run_onnxruntime, tune):
    rng = np.random.default_rng([8, seed])
    accepted = []
    while not accepted:
        model = draw_model(rng)
        path = model.save(make_model)
        for feed in model.inputs(path):
            with contextlib.suppress(errors.Fail, errors.InvalidArgument, errors.RuntimeException, errors.InvalidGraph):
                run_onnxruntime(
                    path, feed | {"k": np.asarray(1)}
                )  # A loop's body has to be valid, even if it is skipped.
                accepted.append((feed, run_onnxruntime(path, feed)))
    for index, (feed, outputs) in enumerate(accepted):
        make_data_set(path, feed, outputs, index=index)
    tune("verify", path, "--test-data", path.parent)
