"""Models as exporters and caches leave them, and the options that fix their shapes."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

X = np.random.default_rng(0).standard_normal((2, 64)).astype(np.float32)
LAYER = "g (float[2,64] x) => (float[2,32] y) { product = MatMul(x, w) y = Relu(product) }"


@pytest.fixture
def run(tune, tmp_path):
    def run_model(model, *options, **inputs):
        np.savez(tmp_path / "in.npz", **inputs)
        tune("run", model, "--inputs", "in.npz", "--outputs", "out.npz", *options)
        return dict(np.load(tmp_path / "out.npz"))

    return run_model


@pytest.fixture
def layer(make_model, run_onnxruntime):
    """A model to change, and what it must still give."""
    path = make_model(LAYER, {"w": (64, 32)})
    return onnx.load(path), pytest.approx(run_onnxruntime(path, {"x": X})["y"], abs=1e-5)


def test_what_only_the_checker_refuses_is_accepted(layer, run, tmp_path):
    model, expected = layer
    model.graph.name = ""
    model.graph.node.reverse()
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 7
    model.opset_import[0].domain = "ai.onnx"
    onnx.save(model, tmp_path / "untidy.onnx")
    assert run("untidy.onnx", x=X)["y"] == expected


@pytest.mark.parametrize("offset", [0, 3, 4096])
def test_external_weights_at_any_offset(offset, layer, run, tmp_path):
    model, expected = layer
    weight = model.graph.initializer[0]
    (tmp_path / "mes modèles/data").mkdir(parents=True)
    (tmp_path / "mes modèles/data/w.bin").write_bytes(bytes(offset) + weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, "data/w.bin", offset)
    weight.ClearField("raw_data")
    (tmp_path / "mes modèles/m.onnx").write_bytes(model.SerializeToString())
    assert run("mes modèles/m.onnx", x=X)["y"] == expected


@pytest.mark.parametrize("links_weights", [True, False])
def test_a_model_behind_a_link(links_weights, layer, run, tmp_path):
    model, expected = layer
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    onnx.save(model, tmp_path / "blobs/1f", save_as_external_data=True, location="w.data")
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1f")
    if links_weights:
        (tmp_path / "blobs/w.data").rename(tmp_path / "blobs/2e")
        (tmp_path / "snapshot/w.data").symlink_to("../blobs/2e")
    assert run("snapshot/model.onnx", x=X)["y"] == expected


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(indices, make_model, run):
    path = make_model("g (float[2,3] x) => (y) { y = Add(x, w) }")
    model = onnx.load(path)
    values = numpy_helper.from_array(np.array([4, 7], np.float32), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    onnx.save(model, path)
    assert run(path, x=np.ones((2, 3), np.float32))["y"].tolist() == [[1, 5, 1], [1, 1, 8]]


def test_an_initializer_that_is_an_input(make_model, run, tune):
    x, other = np.ones(2, np.float32), np.full(2, 5, np.float32)
    path = make_model("g (float[2] w, float[2] x) => (y) { y = Add(x, w) }", {"w": np.array([1, 2], np.float32)})
    assert run(path, x=x)["y"].tolist() == [2, 3]
    assert run(path, x=x, w=other)["y"].tolist() == [6, 6]
    override = ["run", path, "--inputs", "in.npz", "--outputs", "refused.npz"]
    assert "'w'" in tune.refuses(*override, "--freeze-initializers")

    model = onnx.load(path)
    model.ir_version = 3
    onnx.save(model, path)
    assert "'w'" in tune.refuses(*override)
    assert run(path, x=x)["y"].tolist() == [2, 3]


def test_dimensions_named_as_placeholders_are_independent(make_model, run):
    path = make_model("g (float[a,b] x) => (y) { y = Transpose(x) }")
    model = onnx.load(path)
    for names in (["?", "?"], ["i1", "i0"], ["s1", "s0"], ["#0", "r0"]):
        for dimension, name in zip(model.graph.input[0].type.tensor_type.shape.dim, names, strict=True):
            dimension.dim_param = name
        onnx.save(model, path)
        np.testing.assert_array_equal(run(path, x=X)["y"], X.T)


@pytest.mark.parametrize(
    "options",
    [
        ["--input-shapes", "in:0:2x64 mask:[2]"],
        ["--input-shapes", "in:0:[2, 64], mask: 2"],
        ["--input-shapes", "'in:0':2x64"],
        ["--dim", "batch=2", "--dim", "width=64"],
        ["--dim", "batch=2,width=64"],
    ],
)
def test_spellings_of_shapes(options, make_model, tune, tmp_path):
    model = make_model('g (float[batch,width] "in:0", float[batch] mask) => (y) { y = MatMul(mask, "in:0") }')
    tune("build", model, "-o", "fixed.so", *options)
    command = ["run", "fixed.so", "--inputs", "in.npz", "--outputs", "out.npz"]
    np.savez(tmp_path / "in.npz", **{"in:0": X, "mask": X[0, :3]})
    assert "[2]" in tune.refuses(*command)
    np.savez(tmp_path / "in.npz", **{"in:0": X, "mask": X[0, :2]})
    tune(*command)
    assert np.load(tmp_path / "out.npz")["y"] == pytest.approx(X[0, :2] @ X, abs=1e-6)
