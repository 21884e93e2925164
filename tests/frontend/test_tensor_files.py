"""Tensor files as NumPy and ONNX write and read them."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

BLOCK = np.arange(24).reshape(2, 3, 4) - 5
WORDS = np.array([["plain", ""], ["größe", "日本語 🙂"]])


@pytest.fixture
def identity(tmp_path):
    """Saves a model that gives back an array like this one."""

    def save(array):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(object if array.dtype.kind in "SU" else array.dtype.name))
        x, y = (helper.make_tensor_value_info(name, element, array.shape) for name in "xy")
        graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "g", [x], [y])
        onnx.save(helper.make_model(graph), tmp_path / "model.onnx")
        return "model.onnx"

    return save


@pytest.mark.parametrize(
    "array",
    [
        *(BLOCK.astype(dtype) for dtype in ["?", "i1", "<u2", ">i4", ">i8", "<f2", ">f4", "<f8"]),
        np.asfortranarray(BLOCK.astype(">f4")),
        np.array(2.5),
        np.zeros((0, 3), np.float32),
        WORDS,
        np.asfortranarray(WORDS.astype(">U9")),
    ],
    ids=lambda array: f"{array.dtype.str}{array.shape}{array.flags.c_contiguous}",
)
def test_npy_round_trip(array, identity, tune, tmp_path):
    np.save(tmp_path / "in.npy", array)
    tune("run", identity(array), "--inputs", "in.npy", "--outputs", "out.npy")
    result = np.load(tmp_path / "out.npy")
    assert (result.shape, result.dtype.kind) == (array.shape, array.dtype.kind)
    assert result.tolist() == array.tolist()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_match_by_name_and_unnamed_ones_by_position(save, make_model, tune, tmp_path):
    model = make_model("g (int64[2,3,4] a, int64[2,3,4] b) => (y) { y = Sub(a, b) }")
    for positional, named in (((), {"b": BLOCK, "a": BLOCK * 3}), ((BLOCK * 3, BLOCK), {})):
        save(tmp_path / "mes entrées.npz", *positional, **named)
        tune("run", model, "--inputs", "mes entrées.npz", "--outputs", "ma sortie.npz")
        np.testing.assert_array_equal(np.load(tmp_path / "ma sortie.npz")["y"], BLOCK * 2)


def test_a_folder_keeps_no_output_of_an_earlier_run(identity, tune, tmp_path):
    (tmp_path / "data").mkdir()
    onnx.save_tensor(numpy_helper.from_array(BLOCK), tmp_path / "in.pb")
    onnx.save_tensor(numpy_helper.from_array(BLOCK), tmp_path / "data/output_1.pb")
    tune("run", identity(BLOCK), "--inputs", "in.pb", "--outputs", "data")
    assert sorted(path.name for path in (tmp_path / "data").iterdir()) == ["output_0.pb"]
    np.testing.assert_array_equal(numpy_helper.to_array(onnx.load_tensor(tmp_path / "data/output_0.pb")), BLOCK)


def cut(path, count):
    path.write_bytes(path.read_bytes()[:-count])


def flip_a_byte(path):
    contents = bytearray(path.read_bytes())
    contents[250] ^= 1
    path.write_bytes(contents)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("in.npz", lambda path: None, "No such file"),
        ("in.npz", lambda path: path.touch(), "is empty"),
        ("in.csv", lambda path: path.write_text("1,2,3"), "numpy.savez"),
        ("in.pb", lambda path: path.write_text("1,2,3"), "not an ONNX TensorProto"),
        ("in.npy", lambda path: (np.save(path, BLOCK), cut(path, 8)), "holds 23 of 24 elements"),
        ("in.npz", lambda path: (np.savez(path, x=BLOCK), cut(path, 30)), "cannot open it as a .npz file"),
        ("in.npz", lambda path: (np.savez(path, x=BLOCK), flip_a_byte(path)), "damaged"),
        ("in.npy", lambda path: np.save(path, BLOCK.astype(object)), "Python objects"),
        ("in.npy", lambda path: np.save(path, BLOCK.astype(complex)), "'<c16' is not supported"),
        ("in.npz", lambda path: np.savez(path, image=BLOCK), "'image'"),
    ],
)
def test_bad_tensor_file(name, write, cause, identity, tune, tmp_path):
    write(tmp_path / name)
    assert cause in tune.refuses("run", identity(BLOCK), "--inputs", name, "--outputs", "out.npz")
