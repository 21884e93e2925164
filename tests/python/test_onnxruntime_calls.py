"""`import tilewright as ort`. Each test makes the same calls of ONNX Runtime, which is the oracle."""

import contextlib
import inspect
import queue
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tilewright

X = np.array([[-1, 2, -3], [4, -5, 6]], np.float32)
CPU, OWN = "CPUExecutionProvider", "TilewrightExecutionProvider"
ENGINES = (tilewright, onnxruntime)


@pytest.fixture
def model(make_model):
    path = make_model(
        "net (float[n,m] x) => (float[n,m] y, float[twice,m] z) { y = Mul(x, w) \n z = Concat<axis=0>(x, y) }",
        {"w": np.float32([2])},
    )
    proto = onnx.load(path)
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    onnx.save(proto, path)
    return path


def assert_alike(calls):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ours, theirs = map(calls, ENGINES)
    np.testing.assert_equal(ours, theirs)


def described(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def test_sessions_open_in_every_way(model):
    nameless = model.with_name("0f3a")
    nameless.write_bytes(model.read_bytes())

    def calls(ort):
        sessions = [
            ort.InferenceSession(str(nameless), None, [CPU], [{}]),
            ort.InferenceSession(model, ort.SessionOptions(), providers=[(CPU, {})], disabled_optimizers=["X"]),
            ort.InferenceSession(path_or_bytes=model.read_bytes(), sess_options=None, providers=[], enable_fallback=0),
        ]
        sessions[0].set_providers([CPU])
        sessions[0].disable_fallback()
        return [
            (each.run(("z",), {"x": X}), each.get_providers(), each.get_provider_options(), each.end_profiling())
            for each in sessions
        ]

    assert_alike(calls)


def test_the_release_spellings_of_threads_still_work(model):
    options = tilewright.SessionOptions()
    options.intra_op_num_threads = 3
    for session in (
        tilewright.InferenceSession(model, 3),
        tilewright.InferenceSession(path=model, threads=3),
        tilewright.InferenceSession(model, options),
        tilewright.InferenceSession(model, providers=[(OWN, {"threads": "3"})]),
    ):
        assert session.get_modelmeta().target["threads"] == 3


def test_options_and_enumerations_have_the_same_fields_and_defaults():
    def calls(ort):
        seen = {"device": ort.get_device(), "has the CPU": CPU in ort.get_available_providers()}
        for options in (ort.SessionOptions(), ort.RunOptions()):
            for name, value in inspect.getmembers(options, lambda member: not callable(member)):
                if not name.startswith("_"):
                    seen[type(options).__name__, name] = getattr(value, "name", value)
            with pytest.raises(AttributeError):
                options.misspelt = 1
        for kind in (ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder):
            seen |= {name: int(member) for name, member in kind.__members__.items()}
        return seen

    assert_alike(calls)


@pytest.mark.parametrize("is_signed", [False, True])
def test_a_model_is_described_alike_and_so_is_its_library(model, is_signed):
    if is_signed:
        proto = onnx.load(model)
        proto.producer_name, proto.domain, proto.doc_string, proto.model_version = "me", "org.x", 'é\n"', 7
        proto.graph.doc_string = "A graph"
        onnx.helper.set_model_props(proto, {"labels": "cat"})
        onnx.save(proto, model)
    tilewright.build(model, model.with_suffix(".so"), quiet=True)
    names = [name for name in dir(onnxruntime.ModelMetadata) if not name.startswith("_")]
    sessions = [ort.InferenceSession(model) for ort in ENGINES] + [
        tilewright.InferenceSession(model.with_suffix(".so"))
    ]
    ours, theirs, built = (
        ([getattr(each.get_modelmeta(), name) for name in names], described(each.get_inputs() + each.get_outputs()))
        for each in sessions
    )
    assert ours == theirs == built


def test_free_dimensions_are_overridden(model):
    def calls(ort):
        options = ort.SessionOptions()
        options.add_free_dimension_override_by_denotation("data_batch", 2)
        options.add_free_dimension_override_by_name("m", 3)
        options.add_free_dimension_override_by_name("absent", 5)
        session = ort.InferenceSession(model, options)
        with pytest.raises(ort.capi.onnxruntime_pybind11_state.InvalidArgument):
            session.run(None, {"x": X[:1]})
        return described(session.get_inputs()), session.run(None, {"x": X})

    assert_alike(calls)


def test_bytes_find_their_weights_in_the_folder_that_is_named(model, tmp_path):
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="w.bin", size_threshold=0)

    def calls(ort):
        options, key = ort.SessionOptions(), "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(tmp_path))
        session = ort.InferenceSession(model.read_bytes(), options)
        return session.run(None, {"x": X}), session.get_session_options().get_session_config_entry(key)

    assert_alike(calls)


def test_runs_take_options_and_values(model):
    def calls(ort):
        session, options = ort.InferenceSession(model), ort.RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        value = ort.OrtValue.ortvalue_from_numpy(X)
        (y,) = session.run_with_ort_values(["y"], {"x": value}, options)
        seen = [y.numpy(), y.has_value(), y.tensor_size_in_bytes(), session.run(None, {"x": value}, options)]
        binding = ort.IOBinding(session)
        binding.bind_cpu_input("x", X)
        binding.bind_output("z")
        session.run_with_iobinding(binding, options)
        seen += binding.copy_outputs_to_cpu()
        options.terminate = True
        with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail, match="terminate flag"):
            session.run(None, {"x": X}, options)
        with pytest.raises(RuntimeError, match="terminate flag"):
            session.run_with_iobinding(binding, options)
        return seen

    assert_alike(calls)


def test_run_async_reports_results_and_errors(model):
    def calls(ort):
        options, done = ort.SessionOptions(), queue.Queue()
        options.intra_op_num_threads = 2
        session = ort.InferenceSession(model, options)
        with pytest.raises(ValueError, match="missing"):
            session.run_async(None, {}, print, None)
        feeds = [X, 2 * X, X[0]]
        for index, x in enumerate(feeds):
            session.run_async(None, {"x": x}, lambda y, key, error: done.put((key, (y, error != ""))), index)
        return dict(done.get(timeout=60) for _ in feeds)

    assert_alike(calls)


@pytest.mark.parametrize("ort", ENGINES, ids=lambda engine: engine.__name__)
def test_mistakes_raise_the_same_exceptions(ort, model):
    errors = ort.capi.onnxruntime_pybind11_state
    for error, arguments in (
        (errors.NoSuchFile, ["missing.onnx"]),
        (errors.InvalidProtobuf, [b"\xff" * 20]),
        (TypeError, [3.5]),
        (ValueError, [model, None, [CPU], [{}, {}]]),
        (ValueError, [model, None, [3]]),
    ):
        with pytest.raises(error):
            ort.InferenceSession(*arguments, enable_fallback=0)
    with pytest.warns(UserWarning, match="NoSuchExecutionProvider"), contextlib.redirect_stdout(None):
        session = ort.InferenceSession(model, providers=["NoSuchExecutionProvider", CPU])
    assert session.get_providers() == [CPU]
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": X.astype(np.int64)})


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda options: options.add_session_config_entry("session.set_denormal_as_zero", "1"), "denormal_as_zero=1"),
        (lambda options: options.add_session_config_entry("session.of_the_future", "0"), "of_the_future"),
        (lambda options: options.register_custom_ops_library("ops.so"), "ops.so"),
        (lambda options: setattr(options, "optimized_model_filepath", "fast.onnx"), "fast.onnx is not written"),
        (lambda options: setattr(options, "enable_profiling", True), "enable_profiling"),
        (lambda options: tilewright.set_seed(1), "set_seed"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_named_at_the_callers_line(model, change, named):
    options = tilewright.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("optimization.enable_gelu_approximation", "0")
    with pytest.warns(UserWarning, match=named) as caught:
        change(options)
        tilewright.InferenceSession(model, options)
    assert [Path(warning.filename).name for warning in caught] == [Path(__file__).name]


def test_other_weights_are_refused():
    options, value = tilewright.SessionOptions(), tilewright.OrtValue.ortvalue_from_numpy(X)
    for call in (
        lambda: options.add_initializer("w", value),
        lambda: options.add_external_initializers(["w"], [value]),
        lambda: options.add_external_initializers_from_files_in_memory(["w.bin"], [b""], [0]),
        lambda: tilewright.RunOptions().add_active_adapter(None),
    ):
        with pytest.raises(tilewright.InputError, match="not supported"):
            call()


def test_the_providers_options_reach_the_compiler(model, tmp_path):
    session = tilewright.InferenceSession(model, providers=[OWN], provider_options=[{"dim": "n=2", "exact": "0"}])
    assert (session.get_inputs()[0].shape, session.get_providers()) == ([2, "m"], [OWN, CPU])
    for options, cause in (
        ({"require_tuned": "1"}, "does not cover the model"),
        ({"dbb": "x"}, "there is no option 'dbb'"),
        ({"exact": "perhaps"}, "neither true nor false"),
        ({"threads": str(2**32 + 1)}, "threads: '4294967297' is not a whole number"),
        ({"dim": "k=2"}, "^dim: no input has a dimension named 'k'"),
        ({"max_error": "0"}, r"budget of 0 .*\nfix: run tilewright.tune\(\) with this max_error"),
    ):
        with pytest.raises(tilewright.Error, match=cause):
            tilewright.InferenceSession(model, providers=[(OWN, options)])
    with pytest.warns(UserWarning, match="does not exist, so nothing is tuned"):
        tilewright.InferenceSession(model, providers=[(OWN, {"db": str(tmp_path / "absent.db")})])
