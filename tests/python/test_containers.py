"""Sequences, optionals and maps as a model's inputs and outputs, in Python and in files, against ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import tilewright

RNG = np.random.default_rng(2)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def words(*texts):
    return np.array(texts, object)


# For each model, its graph and the inputs of its runs.
MODELS = {
    "a_sequence_is_made": (
        """(float[n,4] x) => (seq(float[?,4]) y, float[n,4] z) <int64 two = {2}> {
            y = SplitToSequence(x, two) z = Neg(x) }""",
        [{"x": floats(5, 4)}, {"x": floats(1, 4)}],
    ),
    "a_sequence_is_mapped": (
        """(seq(float[?,3]) s, float[3] v) => (seq(float[?,3]) y, int64 n) { n = SequenceLength(s)
            y = SequenceMap<body = f (float[?,3] a, float[3] b) => (float[?,3] c) { c = Add(a, b) }>(s, v) }""",
        [{"s": [floats(2, 3), floats(0, 3), floats(5, 3)], "v": floats(3)}, {"s": [floats(1, 3)], "v": floats(3)}],
    ),
    "items_of_undeclared_rank": (
        """(seq(float[]) s) => (float[] y, seq(float[]) rest) <int64 zero = {0}> {
            first = SequenceAt(s, zero) y = Relu(first) rest = SequenceErase(s, zero) }""",
        [{"s": [floats(3), floats(2)]}, {"s": [floats(2, 1, 2)] * 3}, {"s": [floats()]},
         {"s": [floats(3), floats(), floats(2, 2)]}],
    ),
    "an_empty_sequence_gets_an_item": (
        "(seq(float[]) s, float[n] x) => (seq(float[]) y) { y = SequenceInsert(s, x) }",
        [{"s": [], "x": floats(3)}, {"s": [floats(2)], "x": floats(3)}],
    ),
    "items_of_any_rank_are_mapped": (
        """(seq(float[]) s) => (seq(float[]) y) {
            y = SequenceMap<body = f (float[] a) => (float[] b) { b = Transpose(a) }>(s) }""",
        [{"s": [floats(2, 3), floats(4), floats(1, 2, 3), floats()]}],
    ),
    "items_differ_in_rank": (
        "(float[n,2] x) => (seq(float[]) y) { m = ReduceMax<keepdims=0>(x) y = SequenceConstruct(m, x) }",
        [{"x": floats(3, 2)}],
    ),
    "a_sequence_of_strings": (
        "(seq(string[?]) s) => (string[?] y, seq(string[?]) z) { y = ConcatFromSequence<axis=0>(s) z = Identity(s) }",
        [{"s": [words("a", "é"), words("")]}],
    ),
    "an_optional_tensor": (
        """(optional(float[n,2]) o, float[n,2] x) => (float[?,2] y, optional(float[n,2]) same) {
            has = OptionalHasElement(o) same = Identity(o)
            y = If<then_branch = t () => (float[?,2] a) { a = OptionalGetElement(o) },
                   else_branch = e () => (float[?,2] b) { b = Neg(x) }>(has) }""",
        [{"o": floats(3, 2), "x": floats(1, 2)}, {"o": None, "x": floats(4, 2)}],
    ),
    "an_optional_sequence": (
        """(optional(seq(float[?])) o) => (optional(seq(float[?])) y, bool has) {
            y = Identity(o) has = OptionalHasElement(o) }""",
        [{"o": [floats(2), floats(3)]}, {"o": None}],
    ),
    "scores_by_label": (
        """(float[n,2] x) => (seq(map(string, float)) y, seq(map(int64, float)) z) {
            y = ai.onnx.ml.ZipMap<classlabels_strings=["cat", "chien\\"é"]>(x)
            z = ai.onnx.ml.ZipMap<classlabels_int64s=[7, -1]>(x) }""",
        [{"x": floats(3, 2)}, {"x": floats(0, 2)}],
    ),
    "features_by_name": (
        """(map(string, float) m) => (float[1,4] y) {
            y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b", "c", "a"]>(m) }""",
        [{"m": {"c": 1.5, "unknown": 2.0, "a": -1.0}}, {"m": {"b": 3.0}}],
    ),
    "a_map_is_cast": (
        """(map(int64, float) m) => (float[1,?] dense, int64[1,5] sparse) { dense = ai.onnx.ml.CastMap(m)
            sparse = ai.onnx.ml.CastMap<cast_to="TO_INT64", map_form="SPARSE", max_map=5>(m) }""",
        [{"m": {3: 1.5, 0: -2.0, 9: 4.0}}],
    ),
}  # fmt: skip


@pytest.fixture
def save(make_model):
    def save(name):
        path = make_model("g " + MODELS[name][0], opset=18)
        model = onnx.load(path)
        model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
        onnx.save(model, path)
        return path

    return save


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, list):
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert actual == expected


def to_proto(value, declared):
    kind = declared.type.WhichOneof("value")
    if kind == "optional_type":
        return numpy_helper.from_optional(value, declared.name)
    if kind == "map_type":
        values = numpy_helper.from_list([np.array(x, np.float32) for x in value.values()])
        keys = [key.encode() if isinstance(key, str) else key for key in value]
        return onnx.helper.make_map(declared.name, declared.type.map_type.key_type, keys, values)
    if kind == "tensor_type":
        return numpy_helper.from_array(value, declared.name)
    if not declared.type.sequence_type.elem_type.HasField("map_type"):
        return numpy_helper.from_list(value, declared.name, onnx.SequenceProto.TENSOR)
    keys = ["cat", 'chien"é'] if declared.name == "y" else [7, -1]
    return numpy_helper.from_array(
        np.float32([[row[key] for key in keys] for row in value]).reshape(-1, 2), declared.name
    )


@pytest.mark.parametrize("name", MODELS)
def test_python_and_files_give_what_onnx_runtime_does(name, save, tune, tmp_path):
    path = save(name)
    graph = onnx.load(path).graph
    tune("build", path, "-o", "model.so")
    ours, theirs = tilewright.InferenceSession(tmp_path / "model.so"), onnxruntime.InferenceSession(path)
    for listing in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert [(x.name, x.type) for x in getattr(ours, listing)()] == [
            (x.name, x.type) for x in getattr(theirs, listing)()
        ]

    for index, feed in enumerate(MODELS[name][1]):
        expected = theirs.run(None, feed)
        assert_same(ours.run(None, feed), expected)
        assert_same(ours.run([graph.output[-1].name], feed), expected[-1:])

        data = tmp_path / f"test_data_set_{index}"
        data.mkdir()
        for role, values, declared in (("input", feed.values(), graph.input), ("output", expected, graph.output)):
            for position, (value, port) in enumerate(zip(values, declared, strict=True)):
                (data / f"{role}_{position}.pb").write_bytes(to_proto(value, port).SerializeToString())
        tune("run", "model.so", "--inputs", data, "--outputs", "results")
        assert len(list((tmp_path / "results").iterdir())) == len(expected)
        for position, (value, port) in enumerate(zip(expected, graph.output, strict=True)):
            proto = to_proto(value, port)
            written = type(proto).FromString((tmp_path / f"results/output_{position}.pb").read_bytes())
            assert written == proto
    tune("verify", "model.so", "--test-data", tmp_path)


@pytest.mark.parametrize(
    "name", ["a_sequence_is_mapped", "items_of_undeclared_rank", "an_optional_tensor", "features_by_name"]
)
def test_generated_inputs_serve_tuning_and_verification(name, save, tune):
    tune(save(name), "--trials", 4)
    tune("verify", save(name))


def test_an_optional_may_be_left_out(save):
    session = tilewright.InferenceSession(save("an_optional_tensor"))
    assert session.run(["same"], {"x": floats(1, 2)}) == [None]


def test_archives_and_c_have_the_parts(save, tune, tmp_path):
    path = save("a_sequence_is_mapped")
    parts = {"s": np.arange(9, dtype=np.float32), "s.shapes": np.int64([[1, 3], [2, 3]]), "v": np.ones(3, np.float32)}
    np.savez(tmp_path / "in.npz", **parts)
    tune("run", path, "--inputs", "in.npz", "--outputs", "out.npz")
    outputs = {name: array.tolist() for name, array in np.load(tmp_path / "out.npz").items()}
    assert outputs == {"y": list(range(1, 10)), "n": 2, "y.shapes": [[1, 3], [2, 3]]}


def test_the_keys_of_zipmap_are_in_the_metadata(save, tune):
    tune("build", save("scores_by_label"), "-o", "model.so")
    ports = json.loads(tune.json("inspect", "model.so")["metadata"]["tilewright.containers"])
    assert [(port["name"], port["keys"]) for port in ports] == [("y", ["cat", 'chien"é']), ("z", [7, -1])]


@pytest.mark.parametrize(
    "shapes",
    [[[4, 3]], [[2, 3]], [[3, 1], [2, 3]], [[-1, 3], [4, 3]], [[2**62, 3], [2**62, 3], [2**62, 3], [2**62 + 3, 3]]],
)
def test_shapes_that_do_not_fit_their_elements_are_refused(shapes, save, tune, tmp_path):
    np.savez(tmp_path / "in.npz", **{"s": floats(9), "s.shapes": np.int64(shapes), "v": floats(3)})
    message = tune.refuses("run", save("a_sequence_is_mapped"), "--inputs", "in.npz", "--outputs", "out.npz")
    assert "its items must have the shape [?,3], and together as many elements as are given" in message


def test_values_of_the_wrong_kind_are_refused(save, tune, tmp_path):
    path = save("a_sequence_is_mapped")
    session = tilewright.InferenceSession(path)
    for value, message in [
        (floats(2, 3), "input 's' is ndarray, but the model expects a list of arrays"),
        ([floats(2, 3), floats(3)], "item 1 of input 's' has rank 1, but needs rank 2"),
        ([np.ones((1, 3))], "input 's' is float64, but the model expects float32"),
    ]:
        with pytest.raises(tilewright.InputError, match=message):
            session.run(None, {"s": value, "v": floats(3)})
    with pytest.raises(tilewright.InputError, match="an OrtValue is a tensor"):
        session.io_binding().bind_output("y")

    onnx.save_tensor(numpy_helper.from_array(floats(2, 3)), tmp_path / "input_0.pb")
    assert "not an ONNX SequenceProto, as 's' needs" in tune.refuses("run", path, "--inputs", ".", "--outputs", "out")
