"""What a user reads when a model or an option is wrong."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

BAD = Path(__file__).parent / "bad"

BAD_FILES = {
    "cycle": ["has a cycle", "'Add_0'"],
    "dangling_input": ["'Add_2'", "nothing produces", "'fc.bias'"],
    "empty_file": ["is empty"],
    "external_missing": ["weights.bin", "missing"],
    "external_outside": ["../external_outside.bin", "outside the model's folder"],
    "external_short": ["weights.bin", "128 bytes", "has 100"],
    "future_opset": ["opset 99", "newest supported is 29"],
    "html_page": ["not an ONNX model"],
    "lfs_pointer": ["Git LFS pointer", "git lfs pull"],
    "matmul_mismatch": ["'MatMul_1' (MatMul)", "[2,8]", "[7,4]"],
    "petabytes": ["ConstantOfShape_0_out0", "3.553 PiB", "64 GiB"],
    "truncated": ["looks truncated"],
    "unknown_ops": ["WarpFeatures (domain com.example.vision): 2 nodes", "FancyNorm (domain org.example.text): 1 node"],
}


def refusal(tune, model, *options):
    return tune.refuses("build", model, "-o", "model.so", *options)


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_file(name, tune):
    message = refusal(tune, BAD / name / "model.onnx")
    for words in BAD_FILES[name]:
        assert words in message


@pytest.mark.parametrize(
    ("name", "contents", "advice"),
    [
        ("model.tflite", b"\x1c\0\0\0TFL3\0\0\0\0", "tf2onnx.convert --tflite"),
        ("model.pt", b"PK\3\4\0\0\0\0", "torch.onnx.export"),
        ("model.pth", b"\x80\2\x8a\nl\xfc", "torch.onnx.export"),
        ("model.keras", b"PK\3\4\0\0\0\0", 'format="onnx"'),
        ("model.h5", b"\x89HDF\r\n\x1a\n", 'format="onnx"'),
        ("frozen.pb", b"\n\x10\n\1x\x12\x0bPlaceholder", "tf2onnx.convert --graphdef"),
        ("model.safetensors", b'\x10\0\0\0\0\0\0\0{"w":{}}', "optimum-cli"),
    ],
)
def test_other_formats_get_the_command_that_converts_them(name, contents, advice, tune, tmp_path):
    (tmp_path / name).write_bytes(contents)
    assert advice in refusal(tune, name)


def test_a_model_cut_anywhere_looks_truncated(small_model, tune):
    whole = small_model.read_bytes()
    for length in [1, 2, 40, len(whole) // 2, len(whole) - 6, len(whole) - 1]:
        small_model.write_bytes(whole[:length])
        assert "looks truncated" in refusal(tune, small_model)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("Relu<alpha=1.0>(x)", "the attribute 'alpha' is not supported"),
        ("LeakyRelu<alpha=1>(x)", "the attribute 'alpha' has the wrong type"),
        ("Add(x)", "needs at least 2"),
        ("Add(x, two)", "is int64, but must have the type of an earlier input, float32"),
        ("Sqrt(two)", "is int64, but at opset 17 it takes float32"),
        ("Add(x, w)", "float32[1,3,4,4] and float32[2,2,3,3] do not broadcast"),
        ("Conv(x, w)", "has 3 channels, but the weights float32[2,2,3,3] in 1 group take 2"),
        ("MaxPool<kernel_shape=[2,2], strides=[0,1]>(x)", "'strides' is [0,1]"),
        ("MaxPool<kernel_shape=[9,9]>(x)", "a window of 9 does not fit an extent of 4"),
        ("Softmax<axis=4>(x)", "axis 4 is out of range for rank 4"),
        ("Reshape(x, two)", "cannot reshape float32[1,3,4,4] to [2]"),
        ("Squeeze(x, two)", "their extents must be 1"),
        ("Transpose<perm=[0,1,1,2]>(x)", "[0,1,1,2] is no order of the axes"),
        ("Concat<axis=0>(x, w)", "cannot join float32[1,3,4,4] and float32[2,2,3,3] along axis 0"),
        ("Gather(x, two)", "index 2 is out of range for axis 0"),
        ('Pad<mode="mirror">(x, two)', "must be one of constant, reflect, edge, wrap"),
        ('Einsum<equation="ab->b">(x)', "'ab' of its equation does not fit"),
        ("Cast<to=14>(x)", "unknown or complex"),
        ("HannWindow<shape=1>(two)", "the attribute 'shape' is not supported"),
    ],
)
def test_bad_node(node, cause, make_model, tune):
    weights = {"w": (2, 2, 3, 3), "two": np.array([2])}
    message = refusal(tune, make_model(f"g (float[1,3,4,4] x) => (y) {{ y = {node} }}", weights))
    assert "node 'make_y'" in message
    assert cause in message


@pytest.mark.parametrize(
    ("node", "inputs", "cause"),
    [
        ("Add(a, b)", {"a": (3,), "b": (4,)}, "do not broadcast"),
        ("MatMul(a, b)", {"a": (3,), "b": (4,)}, "inner extents"),
        ("Gather(a, far)", {"a": (3,), "b": (1,)}, "out of range"),
    ],
)
def test_what_only_a_run_can_find(node, inputs, cause, make_model, tune, tmp_path):
    model = make_model(f"g (float[n] a, float[m] b) => (y) {{ y = {node} }}", {"far": np.array([0, 3])})
    np.savez(tmp_path / "in.npz", **{name: np.ones(shape, np.float32) for name, shape in inputs.items()})
    message = tune.refuses("run", model, "--inputs", "in.npz", "--outputs", "out.npz")
    assert "make_y" in message
    assert cause in message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--input-shapes", "x:1x3xhx9"], "cannot read a name and a shape from 'x:1x3xhx9'"),
        (["--input-shapes", "image:1x3x9x9"], "no input named 'image'\nfix: use one of: x"),
        (["--input-shapes", "x:1x3x9"], "the model declares float32[batch,3,9,9]"),
        (["--input-shapes", "x:1x4x9x9"], "the model declares float32[batch,3,9,9]"),
        (["--input-shapes", "x:1x3x9x9", "--dim", "batch=2"], "--dim sets batch to 2"),
        (["--input-shapes", "x:99999999999x3x9x9"], "the limit for one tensor"),
        (["--dim", "size=2"], "no input has a dimension named 'size'\nfix: use one of: batch"),
        (["--dim", "batch=-1"], "cannot read a name and a size"),
    ],
)
def test_bad_shape_option(options, cause, small_model, tune):
    assert cause in refusal(tune, small_model, *options)


def test_an_input_of_unknown_rank_asks_for_a_shape(make_model, tune):
    model = make_model("g (float[] x) => (y) { y = Relu(x) }")
    assert "--input-shapes x:" in refusal(tune, model)
    tune("build", model, "-o", "model.so", "--input-shapes", "x:2x3")


def test_an_input_of_unknown_rank_takes_that_of_a_sample(make_model, make_data_set, tune, tmp_path):
    model = make_model("g (float[] x) => (y) { y = Softmax<axis=1>(x) }")
    for index, shape in enumerate([(2, 3, 4), (1, 5, 2)]):
        folder = make_data_set(model, {"x": np.random.default_rng(index).random(shape, np.float32)}, index=index)
    tune("verify", model, "--test-data", tmp_path)
    tune("run", model, "--inputs", folder, "--outputs", "y.npy")
    assert np.load(tmp_path / "y.npy").shape == (1, 5, 2)


def test_independent_problems_come_at_once(make_model, tune):
    graph = """g (float[2,3] x) => (y) {
        a = MatMul(x, x) b = Warp(x) c = Add(x, lost) d = Softmax<axis=5>(x) y = Sum(a, b, c, d) }"""
    message = tune.refuses("inspect", make_model(graph))
    for words in ["4 problems", "'make_a' (MatMul)", "Warp (domain", "its input 'lost'", "'make_d' (Softmax): axis 5"]:
        assert words in message


def test_functions_that_expand_past_the_limit_are_refused_before_they_are_expanded(make_model, tune):
    head = '<domain: "own", opset_import: ["" : 17, "own" : 1]>'
    doubling = "".join(f"{head} F{k} (a) => (c) {{ b = own.F{k + 1}(a) c = own.F{k + 1}(b) }}" for k in range(25))
    model = make_model(f"g (float[2] x) => (y) {{ y = own.F0(x) }} {doubling} {head} F25 (a) => (b) {{ b = Neg(a) }}")
    assert "with its functions expanded, the model has more nodes than the limit" in refusal(tune, model)


def test_a_function_that_calls_itself_is_refused(make_model, tune):
    model = make_model("""g (float[2] x) => (y) { y = own.Again(x) }
        <domain: "own", opset_import: ["own" : 1]> Again (a) => (b) { b = own.Again(a) }""")
    assert "nest deeper than the limit" in refusal(tune, model)


def test_a_weight_with_too_few_bytes_is_refused(make_model, tune):
    path = make_model("g (float[4] x) => (y) { y = Add(x, w) }")
    model = onnx.load(path)
    model.graph.initializer.append(helper.make_tensor("w", onnx.TensorProto.FLOAT, [3], bytes(12), raw=True))
    model.graph.initializer[0].dims[0] = 4
    onnx.save(model, path)
    assert "tensor 'w' holds 12 bytes, but its shape [4] needs 16" in refusal(tune, path)
