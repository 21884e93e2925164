"""The execution provider from Python, against ONNX Runtime's own kernels."""

import ctypes
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import tilewright
from frontend.decoders import Decoder

CASES = Path(__file__).parent.parent / "frontend/cases"
WHOLE = {"session.disable_cpu_ep_fallback": 1}
# com.microsoft's Inverse is an operator of ONNX Runtime's that the compiler lacks.
WITH_INVERSE = """g (float[batch,8] x) => (float[batch,8] y, float[batch,8] early) <float[batch,8,8] inverse> {
    product = MatMul(x, w)
    early = Tanh(product)
    column = Unsqueeze(early, last)
    matrix = Add(column, dominant)
    inverse = com.microsoft.Inverse(matrix)
    sums = ReduceSum<keepdims=0>(inverse, last)
    y = Add(sums, early)
}"""


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, right in expected.items():
        if right.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], right, rtol=1e-3, atol=1e-4, strict=True, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], right, strict=True, err_msg=name)


def as_given(path, form):
    return path if form == "file" else onnx.load(path).SerializeToString()


def cached_libraries():
    return set(Path(os.environ["TILEWRIGHT_CACHE_DIR"]).rglob("*.so"))


@pytest.fixture
def split_model(make_model):
    weights = {"w": (8, 8), "last": np.int64([2]), "dominant": 20 * np.eye(8, dtype=np.float32)}
    path = make_model(WITH_INVERSE, weights)
    model = onnx.load(path)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("form", ["file", "bytes"])
def test_one_partition_serves_every_size(form, small_model, steps_of, open_session, run_onnxruntime):
    assert steps_of(as_given(small_model, form), {"x": normal(1, 3, 9, 9)})[1] == ["ours"]
    session = open_session(as_given(small_model, form))
    for batch in (3, 1, 7):
        inputs = {"x": normal(batch, 3, 9, 9)}
        assert_close(session.by_name(inputs), run_onnxruntime(small_model, inputs))


@pytest.mark.parametrize(
    "case",
    [
        "awkward_names",
        "bidaf_strings",
        "empty_and_scalar",
        "initializer_as_input",
        "intermediate_is_output",
        "local_functions",
        "rank9_attention",
        "roi_heads",
        "ssd_computed_slice",
    ],
)
@pytest.mark.parametrize("form", ["file", "bytes"])
def test_awkward_models_run_whole(case, form, open_session):
    session = open_session(as_given(CASES / case / "model.onnx", form), config=WHOLE)
    data_sets = sorted((CASES / case).glob("test_data_set_*"))
    assert data_sets
    for folder in data_sets:
        inputs, outputs = (
            {
                tensor.name: numpy_helper.to_array(tensor)
                for tensor in map(onnx.load_tensor, folder.glob(f"{role}_*.pb"))
            }
            for role in ("input", "output")
        )
        assert_close(session.by_name(inputs), outputs)


def test_an_operator_that_we_lack_runs_between_two_partitions(split_model, steps_of, run_onnxruntime):
    for batch in (1, 5):
        inputs = {"x": normal(batch, 8)}
        outputs, steps = steps_of(split_model, inputs, opt_dim="batch=4")
        assert steps == ["ours", "Inverse", "ours"]
        assert_close(outputs, run_onnxruntime(split_model, inputs))


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_with_foreign_nodes_are_divided_rightly(seed, make_model, steps_of, run_onnxruntime):
    rng = np.random.default_rng(seed)
    values, nodes, declared = ["x"], [], []
    for name in (f"v{i}" for i in range(14)):
        a, b = rng.choice(values[-4:], 2)
        foreign = f"{name}_far = Add({a}, dominant)\n{name} = com.microsoft.Inverse({name}_far)"
        nodes.append(rng.choice([f"{name} = Sub({a}, {b})", f"{name} = Sin({a})", foreign]))
        values.append(name)
        declared.append(f"float[n,4,4] {name}")
    graph = f"g (float[n,4,4] x) => ({', '.join(declared)}) {{ {chr(10).join(nodes)} }}"
    path = make_model(graph, {"dominant": 50 * np.eye(4, dtype=np.float32)})
    model = onnx.load(path)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
    inputs = {"x": normal(3, 4, 4)}
    outputs, steps = steps_of(path, inputs)
    assert set(steps) == {"ours", "Inverse"}
    assert_close(outputs, run_onnxruntime(path, inputs))


def test_what_cannot_cross_a_cut_stays_with_onnx_runtime(make_model, steps_of, open_session):
    path = make_model(
        "g (float[n] x) => (seq(float[n]) both) { a = Exp(x) \n b = Neg(a) \n both = SequenceConstruct(a, b) }"
    )
    outputs, steps = steps_of(path, {"x": normal(5)})
    assert steps == ["ours", "SequenceConstruct"]
    np.testing.assert_allclose(outputs["both"], [np.exp(normal(5)), -np.exp(normal(5))], rtol=1e-5)

    graph = "g (float[6] x) => (int4[6] y) { twice = Add(x, x) \n y = QuantizeLinear<output_dtype=22>(twice, scale) }"
    session = open_session(make_model(graph, {"scale": np.array(2, np.float32)}, opset=21))
    (packed,) = session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(np.float32(range(1, 7)))})
    assert ctypes.string_at(packed.data_ptr(), 3) == b"\x21\x43\x65"


def test_strings_go_in_and_out_whole(make_model, steps_of):
    path = make_model(
        "g (string[n] x) => (string[n] y) { y = StringConcat(x, end) }", {"end": np.array("é", object)}, opset=20
    )
    outputs, steps = steps_of(as_given(path, "bytes"), {"x": np.array(["", "a\0b", "日本"], object)})
    assert steps == ["ours"]
    assert outputs["y"].tolist() == ["é", "a\0bé", "日本é"]


def test_a_file_gets_the_very_library_of_its_log_and_shares_it(small_model, tune, plain_tune, open_session):
    tune.covers(small_model, "--trials", 12)
    log = tune.folder / "tuning.db"
    before = cached_libraries()
    open_session(small_model, db=log, require_tuned=1)
    (library,) = cached_libraries() - before
    plain_tune("build", small_model, "-o", "model.so")
    assert library.read_bytes().startswith((tune.folder / "model.so").read_bytes())
    tilewright.InferenceSession(small_model, db=log, require_tuned=True)
    assert cached_libraries() - before == {library}
    with pytest.raises(Exception, match="does not cover the model"):
        open_session(small_model, require_tuned=1)


def test_partitions_are_tuned_in_place(split_model, open_session, run_onnxruntime, tune):
    open_session(split_model, db=tune.folder / "tuning.db", trials=10)
    assert "MatMul" in tune("db", "list").stdout
    inputs = {"x": normal(2, 8)}
    tuned = open_session(split_model, db=tune.folder / "tuning.db")
    assert_close(tuned.by_name(inputs), run_onnxruntime(split_model, inputs))


@pytest.fixture
def model(make_model):
    return make_model("g (float[16,256] x) => (float[16,256] y) { y = MatMul(x, w) }", {"w": (256, 256)})


def test_only_a_budget_narrows(model, add_trade, tune, open_session, run_onnxruntime):
    add_trade("int16")
    inputs = {"x": normal(16, 256)}
    right = run_onnxruntime(model, inputs)["y"]

    def error(**options):
        actual = open_session(model, db=tune.folder / "tuning.db", **options).by_name(inputs)["y"]
        return np.linalg.norm(actual - right) / np.linalg.norm(right)

    assert error() < 1e-6 < error(max_error=1e-2) < 1e-2
    with pytest.raises(Exception, match="no choice of arithmetic"):
        error(max_error=1e-5)


def test_a_divided_model_stays_float32_under_a_budget_and_says_so(split_model, open_session, run_onnxruntime, capfd):
    inputs = {"x": normal(2, 8)}
    assert_close(open_session(split_model, max_error=0.5).by_name(inputs), run_onnxruntime(split_model, inputs))
    assert "no layer is narrowed" in capfd.readouterr().err


def test_weights_that_the_program_replaces_are_not_read_from_the_file(model, open_session):
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights")
    options = ort.SessionOptions()
    replacement = ort.OrtValue.ortvalue_from_numpy(3 * np.eye(256, dtype=np.float32))
    options.add_external_initializers(["w"], [replacement])
    x = normal(16, 256)
    assert_close(open_session(model, options, config=WHOLE).by_name({"x": x}), {"y": 3 * x})


def test_a_free_dimension_override_is_a_fixed_size(small_model, open_session):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 6)
    open_session(small_model, options)
    before = cached_libraries()
    tilewright.InferenceSession(small_model, dim={"batch": 6})
    assert cached_libraries() == before


def test_outputs_go_straight_into_bound_buffers(small_model, open_session, run_onnxruntime):
    session = open_session(small_model)
    x, y = normal(2, 3, 9, 9), np.zeros((2, 4), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(y))
    session.run_with_iobinding(binding)
    assert_close({"y": y}, run_onnxruntime(small_model, {"x": x}))


@pytest.mark.parametrize("pool", [1, 2, 5])
def test_it_starts_no_thread_and_serves_several_callers(pool, model, open_session, run_onnxruntime):
    options = ort.SessionOptions()
    options.intra_op_num_threads = pool
    before = set(Path("/proc/self/task").iterdir())
    session = open_session(model, options, threads=3)
    session.run(None, {"x": normal(16, 256)})
    assert len(set(Path("/proc/self/task").iterdir()) - before) == pool - 1
    feeds = [{"x": normal(16, 256, seed=seed)} for seed in range(4)]
    expected = [run_onnxruntime(model, feed) for feed in feeds]
    with ThreadPoolExecutor(3) as callers:
        for actual, right in zip(callers.map(session.by_name, feeds * 50), expected * 50, strict=True):
            assert_close(actual, right)


def test_a_failed_run_says_why_and_leaves_the_session_usable(make_model, open_session):
    session = open_session(make_model("g (int64[n] i) => (float[n] y) { y = Gather(t, i) }", {"t": np.float32([1, 2])}))
    with pytest.raises(Exception, match="an index is out of range"):
        session.run(None, {"i": np.int64([2])})
    assert session.run(None, {"i": np.int64([1])})[0] == [2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_eror": 1}, "there is no option 'max_eror'\nfix: did you mean 'max_error'"),
        ({"threads": "many"}, "threads: .*'many'"),
        ({"exact": "maybe"}, "exact: 'maybe' is neither true nor false"),
        ({"db": "missing.jsonl"}, "db: there is no log 'missing.jsonl'"),
        ({"dim": "bach=1"}, "dim: .*'bach'\nfix: name one of batch$"),
    ],
)
def test_bad_options_are_refused(options, message, small_model, open_session):
    with pytest.raises(Exception, match=message):
        open_session(small_model, **options)


def precompile(open_session, model, folder, embeds, **options):
    folder.mkdir()
    config = {"ep.context_enable": 1, "ep.context_file_path": folder / "ready.onnx", "ep.context_embed_mode": embeds}
    open_session(model, config=config, **options)
    return folder.rename(folder.with_name("moved")) / "ready.onnx"


@pytest.mark.parametrize("embeds", [0, 1])
def test_a_precompiled_model_loads_with_no_build(
    embeds, split_model, open_session, steps_of, run_onnxruntime, tmp_path, monkeypatch
):
    ready = precompile(open_session, split_model, tmp_path / "out", embeds)
    assert sorted(node.op_type for node in onnx.load(ready).graph.node) == ["EPContext", "EPContext", "Inverse"]
    assert len(list(ready.parent.glob("*.so"))) == (0 if embeds else 2)
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "unused"))
    inputs = {"x": normal(3, 8)}
    for given, config in ((ready, {}), (ready.read_bytes(), {"ep.context_file_path": ready})):
        outputs, steps = steps_of(given, inputs, config=config)
        assert steps == ["ours", "Inverse", "ours"]
        assert_close(outputs, run_onnxruntime(split_model, inputs))
    assert not (tmp_path / "unused").exists()


def test_the_model_compiler_saves_one_too(small_model, open_session, run_onnxruntime, tmp_path):
    options = ort.SessionOptions()
    options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_vendor == "Tilewright"], {"exact": "1"})
    ort.ModelCompiler(options, small_model).compile_to_file(str(tmp_path / "ready.onnx"))
    assert [node.op_type for node in onnx.load(tmp_path / "ready.onnx").graph.node] == ["EPContext"]
    inputs = {"x": normal(2, 3, 9, 9)}
    assert_close(open_session(tmp_path / "ready.onnx").by_name(inputs), run_onnxruntime(small_model, inputs))


def test_a_precompiled_library_that_is_wrong_is_refused(small_model, open_session, tmp_path):
    ready = precompile(open_session, small_model, tmp_path / "out", 0)
    (library,) = ready.parent.glob("*.so")
    with pytest.raises(Exception, match="given as bytes has no folder"):
        open_session(ready.read_bytes())
    library.write_bytes(library.read_bytes()[:-1] + b"!")
    with pytest.raises(Exception, match=f"{library.name}: the precompiled library is damaged"):
        open_session(ready)
    library.rename(tmp_path / library.name)
    with pytest.raises(Exception, match=f"{library.name}.*No such file"):
        open_session(ready)
    model = onnx.load(ready)
    (name,) = (attribute for attribute in model.graph.node[0].attribute if attribute.name == "ep_cache_context")
    name.s = b"../" + name.s
    onnx.save(model, ready)
    with pytest.raises(Exception, match="outside its folder"):
        open_session(ready)


def test_the_guide_s_program_runs(root, small_model, tune):
    tune(small_model, "--trials", 0)
    tune("db", "export", "-o", "model.jsonl")
    program = re.search(r"```python\n(.*?)```", (root / "docs/onnxruntime.md").read_text(), re.DOTALL)[1]
    program += "assert session.get_providers()[0] == 'TilewrightExecutionProvider'"
    subprocess.run(
        [sys.executable, "-c", program],
        cwd=tune.folder,
        env=os.environ | {"PYTHONPATH": str(root / "python")},
        check=True,
    )


@pytest.mark.parametrize("form", ["file", "bytes"])
def test_a_cache_that_is_bound_as_past_and_present_is_updated_in_place(form, open_session, run_onnxruntime, tmp_path):
    decoder = Decoder()
    model = decoder.save(tmp_path / "model.onnx")
    session = open_session(as_given(model, form), config=WHOLE)
    caches = {name: np.full_like(cache, np.nan) for name, cache in decoder.empty_caches(16).items()}
    binding, logits = session.io_binding(), []
    for past, present in decoder.caches().items():
        value = ort.OrtValue.ortvalue_from_numpy(caches[past])
        binding.bind_ortvalue_input(past, value)
        binding.bind_ortvalue_output(present, value)
    for begin, end in ((0, 5), (5, 6), (6, 7)):
        for name, array in decoder.step(begin, end).items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        logits.append(binding.get_outputs()[-1].numpy().copy())
    expected = run_onnxruntime(model, decoder.step(0, 7) | decoder.empty_caches(0))["logits"]
    assert_close({"logits": np.concatenate(logits, axis=1)}, {"logits": expected})
    assert all(np.isfinite(cache[:, :, :7]).all() and np.isnan(cache[:, :, 7:]).all() for cache in caches.values())
