"""Tuning models whose tasks are defined only for some values of their integer operands."""

import json

import numpy as np
import onnx
import pytest

OPERANDS = "float[1,s,64] q, float[1,s,32] k, float[1,s,32] v, float[1,2,p,16] pk, float[1,2,p,16] pv"
ATTENTION = "y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(q, k, v, pk, pv, last, total)"
SHAPES = "q:1x6x64 pk:1x2x3x16"

DECODERS = {
    "given": (f"g ({OPERANDS}, int32[1] last, int32 total) => (y, nk, nv) {{ {ATTENTION} }}", SHAPES),
    "from_a_mask": (
        f"""g ({OPERANDS}, int64[1,t] mask) => (y, nk, nv) {{
            count = ReduceSum(mask, one) before = Sub(count, one) last = Cast<to=6>(before)
            length = Shape<start=1>(mask) total = Cast<to=6>(length) {ATTENTION} }}""",
        f"{SHAPES} mask:1x9",
    ),
}


@pytest.fixture
def make_decoder(make_model):
    def make(graph):
        path = make_model(graph, {"one": np.array([1]), "offset": np.float32(7.5)})
        model = onnx.load(path)
        model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
        onnx.save(model, path)
        return path

    return make


@pytest.mark.parametrize("name", DECODERS)
def test_every_task_is_tuned_with_lengths_that_fit(name, make_decoder, tune):
    graph, shapes = DECODERS[name]
    model = make_decoder(graph)
    result = tune.covers(model, "--opt-shapes", shapes, "--trials", 12)
    assert (result["raced"], result["failed_trials"]) == (True, 0)
    assert result["tuned_task_count"] == result["task_count"]
    tune("verify", model, "--opt-shapes", shapes)


def test_a_task_whose_lengths_come_from_floats_does_not_end_the_run(make_decoder, tune):
    graph = f"""g ({OPERANDS}, float[1] x, int64[1,t] mask) => (y, nk, nv, last) {{
        raised = Add(x, offset) last = Cast<to=6>(raised)
        length = Shape<start=1>(mask) total = Cast<to=6>(length) {ATTENTION} }}"""
    result = tune(make_decoder(graph), "--opt-shapes", f"{SHAPES} mask:1x9", "--trials", 4, "--json")
    assert "so it is not tuned" in result.stderr
    assert json.loads(result.stdout)["trials"] == 4
