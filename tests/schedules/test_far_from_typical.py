"""Kernels with open sizes, run far from the sizes that they were scheduled for, against ONNX Runtime."""

import re

import numpy as np
import pytest

SMALL_AT_FIRST = {
    "rows": ("Softmax(x)", {}),
    "columns": ("Softmax<axis=1>(x)", {}),
    "sums": ("ReduceSum(x, last)", {"last": np.array([-1])}),
    "windows": ("Conv<group=6, pads=[1,1]>(x, w)", {"w": (6, 1, 3)}),
}


def model_of(make_model, node, weights):
    return make_model(f"g (float[batch,6,length] x) => (float[a,b,c] y) {{ y = {node} }}", weights)


def verify(tune, make_data_set, model, shapes):
    rng = np.random.default_rng(0)
    for number, shape in enumerate(shapes):
        make_data_set(model, {"x": rng.standard_normal(shape, np.float32)}, index=number)
    tune("verify", model, "--test-data", tune.folder, "--threads", 2)


@pytest.mark.parametrize("kind", SMALL_AT_FIRST)
def test_a_typically_small_kernel_is_right_at_any_length(tune, make_model, make_data_set, kind):
    shapes = [(1, 6, 1), (2, 6, 128), (1, 6, 5463), (3, 6, 9001), (1, 6, 40000)]
    verify(tune, make_data_set, model_of(make_model, *SMALL_AT_FIRST[kind]), shapes)


@pytest.mark.parametrize("kind", SMALL_AT_FIRST)
def test_its_work_items_grow_in_number_with_the_length(tune, make_model, kind):
    tune("build", model_of(make_model, *SMALL_AT_FIRST[kind]), "--threads", 2, "-o", "model.so", "--dump", "ir")
    (loops,) = (tune.folder / "ir").glob("*.loops")
    assert "s1" in re.search(r"^parallel for item in (.*)", loops.read_text(), re.MULTILINE)[1]


def test_a_transposition_is_right_with_a_tail_of_any_length(tune, make_model, make_data_set):
    model = make_model("g (float[m,n] x) => (float[n,m] y) { y = Transpose(x) }")
    verify(tune, make_data_set, model, [(rows, columns) for rows in (3, 37) for columns in range(1, 22)])
