"""One library for several CPUs. qemu stands in for the other machines."""

import json
import os
import shlex
import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest

import tilewright
from frontend.decoders import Decoder
from link.test_libraries import CC, run
from link.test_narrow_weights import INPUTS, SHAPES, assert_same

ALL = "x86-64-all"
PAIR = "x86-64,x86-64-v3"


@pytest.fixture(scope="module")
def qemu(root, tmp_path_factory):
    """The start of a command that runs the rest on one of qemu's CPUs."""
    if not shutil.which("qemu-x86_64"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs the system's qemu-user")
    folder = tmp_path_factory.mktemp("qemu")
    run(folder, CC, "-shared", "-fPIC", root / "tests/link/masked_loads.c", "-o", "masked_loads.so")
    return lambda cpu: ["qemu-x86_64", "-cpu", f"{cpu},check=off", "-E", f"LD_PRELOAD={folder}/masked_loads.so"]


@pytest.fixture
def tune_on(plain_tune, qemu):
    def call(cpu, *arguments):
        return json.loads(run(plain_tune.folder, *qemu(cpu), plain_tune.program, *arguments, "--json"))

    return call


@pytest.fixture
def worker(qemu, plain_tune):
    return lambda cpu: ("--worker", shlex.join([*qemu(cpu), str(plain_tune.program), "worker"]))


@pytest.fixture
def layers(make_model, make_data_set):
    """Weights that are transformed, packed and read as they lie, and a routine."""
    graph = """g (float[1,64,16,16] x, float[n,256] v, int64[k] i)
        => (float[1,64,16,16] y, float[n,300] z, float[k,96] e, int64[n,3] places) {
        y = Conv<pads=[1,1,1,1]>(x, w)
        z = MatMul(v, m)
        e = Gather(t, i)
        best, places = TopK(z, three)
    }"""
    model = make_model(graph, {**SHAPES, "three": np.int64([3])})
    make_data_set(model, INPUTS)
    return model


def variants(result):
    return {variant["target"]["cpu"]: variant for variant in result["variants"]}


def stored_weights(library):
    sections = subprocess.check_output(["llvm-size", "-A", library], text=True).split()
    return int(sections[sections.index(".lrodata") + 1])


def test_each_cpu_takes_its_variant_and_is_right(tune, tune_on, layers):
    tune("build", layers, "--target", ALL, "-o", "all.so")
    assert stored_weights(tune.folder / "all.so") < 1.01 * layers.stat().st_size
    tune("verify", "all.so", "--test-data", ".")
    taken = tune.json("inspect", "all.so")
    assert taken["target"]["vector_bytes"] == tune.json("target")["vector_bytes"]
    assert {"znver3", "znver4", "znver5", "icelake-server", "sapphirerapids"} < set(taken["variant_names"])
    for cpu, variant in {
        "qemu64": "x86-64",
        "Nehalem": "x86-64-v2",
        "Haswell": "x86-64-v3",
        "EPYC-Rome": "znver3",
    }.items():
        assert tune_on(cpu, "inspect", "all.so")["target"]["cpu"] == variant
        assert tune_on(cpu, "verify", "all.so", "--test-data", ".")["passed"]


@pytest.mark.parametrize("target", ["x86-64-v3", "host"])
def test_a_variant_gives_the_bits_of_a_library_for_its_target_alone(tune, layers, tmp_path, target):
    tune("build", layers, "--target", f"x86-64,{target}", "-o", "fleet.so")
    tune("build", layers, "--target", target, "-o", "alone.so")
    fleet, alone = (tilewright.InferenceSession(tmp_path / f"{name}.so") for name in ("fleet", "alone"))
    spiked = INPUTS["x"].copy()
    spiked[0, 3, 7, 7] = 1e12  # Its patches are redone with the cold weights.
    for inputs in (INPUTS, {**INPUTS, "x": spiked}):
        assert_same(fleet.run(None, inputs), alone.run(None, inputs))


def test_weights_that_are_both_packed_and_read_outlast_the_packing(tune, make_model, make_data_set):
    graph = """g (int64[k] i) => (float[k,512] y) {
        e = Gather(t, i)
        y = MatMul(e, t)
    }"""
    model = make_model(graph, {"t": (512, 512)})
    make_data_set(model, {"i": np.arange(512)})
    tune("build", model, "--target", PAIR, "-o", "m.so")
    tune("verify", "m.so", "--test-data", ".")


def test_a_static_library_chooses_and_a_cpu_below_all_is_told_why(tune, root, qemu, tmp_path, run_onnxruntime):
    model = root / "examples/convnet.onnx"
    tune("build", model, "--target", "x86-64-v4,x86-64-v3,x86-64-v2", "-o", "convnet.a", "--name", "convnet")
    run(tmp_path, CC, root / "examples/classify.c", "-I.", "convnet.a", "-lm", "-pthread", "-o", "classify")
    channel, y, x = np.ogrid[:3, :90, :90]
    expected = run_onnxruntime(model, {"image": ((x + y * channel) % 16 / 16).astype("f")[None]})["probabilities"][0]
    for start in ([], qemu("Haswell"), qemu("Nehalem")):
        printed = [float(line.split()[-1]) for line in run(tmp_path, *start, "./classify").splitlines()]
        np.testing.assert_allclose(printed, expected, atol=1e-5)
    below = subprocess.run([*qemu("core2duo"), "./classify"], cwd=tmp_path, capture_output=True, text=True)
    assert below.returncode == 1
    assert "below every variant of the library (x86-64-v4, x86-64-v3, x86-64-v2)" in below.stderr
    assert "for x86-64-v2 it lacks sse4.2" in below.stderr


def test_a_worker_runs_its_own_variant(tune, layers, worker):
    tune("build", layers, "--target", "x86-64-v4,x86-64-v2,x86-64-v3", "-o", "m.so")
    tune("verify", "m.so", "--test-data", ".", *worker("Haswell"))
    assert tune.json("bench", "m.so", "--runs", 1, *worker("Nehalem"))["target"]["cpu"] == "x86-64-v2"
    refusal = tune.refuses("verify", "m.so", "--test-data", ".", *worker("core2duo"))
    assert "on the worker, the CPU is below every variant" in refusal
    refusal = tune.refuses(layers, "--target", "x86-64-v4,x86-64-v3", *worker("Nehalem"))
    assert "which x86-64-v3 has" in refusal


def test_each_variant_follows_the_records_of_its_own_machine(tune, small_model, worker, tmp_path):
    options = (small_model, "--target", ALL)
    assert "does not cover the variant" in tune("build", *options, "-o", "m.so", "--require-tuned", status=1).stderr
    rome = worker("EPYC-Rome")
    tune.covers(small_model, "--trials", 12, "--threads", 1, *rome)
    tune("target", "-o", "rome.json", "--threads", 1, *rome)
    built = variants(tune.json("build", *options, "-o", "m.so", "--require-tuned", "--dump", "fleet"))
    assert "znver3" not in built
    assert built["znver2"]["target"] == json.loads((tmp_path / "rome.json").read_text())
    assert [name for name, variant in built.items() if variant["tuned_task_count"]] == ["znver2"]
    tune("build", small_model, "--target", "rome.json", "-o", "alone.so", "--dump", "alone")
    (plan,) = tmp_path.glob("fleet/*-znver2/plan.txt")
    assert plan.read_text() == (tmp_path / "alone/plan.txt").read_text()
    assert tune.json("bench", "m.so", "--runs", 1, *rome)["target"]["cpu"] == "znver2"

    tune("db", "export", "-o", "log.jsonl")
    tune("build", *options, "-o", "exported.so", "--db", "log.jsonl")
    assert (tmp_path / "exported.so").read_bytes() == (tmp_path / "m.so").read_bytes()
    for command in (["inspect"], ["db", "explain"]):
        assert variants(tune.json(*command, *options)) == built
    assert variants(tune.json("inspect", *options, "--threads", 3))["znver2"]["target"]["threads"] == 3
    named = tune("build", small_model, "--target", "znver3,x86-64", "-o", "m.so", "--require-tuned", status=1)
    assert "does not cover the variant for x86-64," in named.stderr


def test_tuning_a_list_tunes_the_variant_that_the_machine_takes(tune, small_model, worker):
    haswell = worker("Haswell")
    result = tune(small_model, "--target", ALL, "--trials", 4, "-o", "m.so", *haswell)
    assert "this tunes only the variant that the worker takes: haswell" in result.stderr
    assert list(tune.json("db", "list")["targets"].values()) == [tune.json("target", *haswell)]
    assert "haswell" in tune.json("inspect", "m.so")["variant_names"]
    # Its features are more than the variant's, so the variant itself is tuned.
    tune(small_model, "--target", "x86-64,x86-64-v2", "--trials", 0, "--db", "low.db")
    assert [target["cpu"] for target in tune.json("db", "list", "--db", "low.db")["targets"].values()] == ["x86-64-v2"]


def test_a_release_s_log_serves_its_variant(tune, root):
    options = ("--db", root / "tests/database/released/convnet.jsonl", "--target", ALL, "--require-tuned")
    variant = variants(tune.json("build", root / "examples/convnet.onnx", "-o", "m.so", *options))["x86-64-v3"]
    assert variant["tuned_task_count"] == variant["task_count"]


@pytest.fixture
def model(make_model):
    return make_model("g (float[64,256] x) => (float[64,256] y) { y = MatMul(x, w) }", {"w": (256, 256)})


def test_only_a_variant_with_a_trade_is_narrowed(tune, tune_on, model, add_trade, make_data_set):
    options = ("build", model, "--target", "x86-64,host", "--max-error", 1e-2, "-o", "m.so")
    assert "no choice of arithmetic" in tune.refuses(*options)
    add_trade()
    result = tune(*options, "--json")
    assert "no choice of arithmetic for x86-64, so that code is float32" in result.stderr
    lowest, own = json.loads(result.stdout)["variants"]
    assert (lowest["error"], own["error"]["limit"]) == (None, 1e-2)
    make_data_set(model, {"x": np.random.default_rng(0).standard_normal((64, 256), "f")})
    (narrow,) = tune.json("verify", "m.so", "--test-data", ".")["data_sets"]
    (plain,) = tune_on("Nehalem", "verify", "m.so", "--test-data", ".")["data_sets"]
    assert plain["outputs"][0]["rel_l2"] < 1e-6 < narrow["outputs"][0]["rel_l2"] < 1e-2


def assert_shares_packed_weights(tune, model, inputs):
    fleet, alone = tune.folder / "fleet.so", tune.folder / "alone.so"
    tune("build", model, "--target", PAIR, "-o", fleet)
    tune("build", model, "--target", "x86-64-v3", "-o", alone)
    assert stored_weights(fleet) < 1.1 * stored_weights(alone)
    assert_same(*(tilewright.InferenceSession(library).run(None, inputs) for library in (fleet, alone)))


def test_a_decoder_s_packed_weights_are_stored_once(tune, tmp_path):
    decoder = Decoder(weights="int4", words=4000)
    model = decoder.save(tmp_path / "model.onnx")
    assert_shares_packed_weights(tune, model, decoder.step(0, 5) | decoder.empty_caches(8))


@pytest.mark.parametrize(
    ("code", "least", "half"), [(ml_dtypes.int4, -8, np.float16), (ml_dtypes.uint4, 0, ml_dtypes.bfloat16)]
)
def test_codes_and_scales_take_no_more_room_than_packed(tune, make_model, code, least, half):
    graph = """g (float[n,512] x) => (float[n,256] y) {
        f = DequantizeLinear<axis=0, block_size=32>(w, s)
        y = MatMul(x, f)
    }"""
    rng = np.random.default_rng(0)
    weights = {
        "w": rng.integers(least, least + 16, (512, 256)).astype(code),
        "s": rng.uniform(0.01, 0.1, (16, 256)).astype(half).astype("f"),
    }
    model = make_model(graph, weights, opset=21)
    assert_shares_packed_weights(tune, model, {"x": rng.standard_normal((3, 512), "f")})


@pytest.mark.parametrize("targets", [PAIR, PAIR.split(",")])
def test_python_takes_a_list(small_model, run_onnxruntime, targets):
    session = tilewright.InferenceSession(small_model, target=targets)
    inputs = {"x": np.random.default_rng(0).standard_normal((2, 3, 9, 9), "f")}
    np.testing.assert_allclose(session.run(None, inputs)[0], run_onnxruntime(small_model, inputs)["y"], atol=1e-5)
    assert session.get_modelmeta().target["cpu"] == "x86-64-v3"


def test_files_are_told_apart_by_their_caches(tune, small_model, tmp_path):
    own = tune.json("target")
    for name, factor in (("half", 0.5), ("own", 1), ("twin", 1), ("double", 2), ("a,b", 1)):
        (tmp_path / f"{name}.json").write_text(json.dumps(own | {"l2_bytes": int(own["l2_bytes"] * factor)}))
    result = tune("build", small_model, "--target", "half.json,own.json,twin.json,double.json", "-o", "m.so")
    assert "'twin.json' is left out" in result.stderr
    assert tune.json("inspect", "m.so")["target"] == own
    assert tune.json("target", "--target", "a,b.json") == own
    assert "the target's file" in tune.refuses("target", "--target", "x86-64,own.json", "-o", "own.json")


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        ("x86-64,", "the list has an empty name"),
        ("x86-64,zen4", "'zen4' is neither a preset nor a file"),
        ("x86-64,gemmini16", "a list is of CPUs, and 'gemmini16' is"),
        ("cortex-a72,x86-64-all", "a library is for one architecture"),
    ],
)
def test_a_bad_list_is_refused(tune, small_model, targets, cause):
    assert cause in tune.refuses("build", small_model, "--target", targets, "-o", "m.so")


def test_spaces_around_a_list_s_commas_change_nothing(tune, small_model, tmp_path):
    tune("build", small_model, "--target", "x86-64,x86-64-v3", "-o", "m.so")
    plain = (tmp_path / "m.so").read_bytes()
    tune("build", small_model, "--target", "x86-64 , x86-64-v3", "-o", "m.so")
    assert (tmp_path / "m.so").read_bytes() == plain


def test_a_list_that_cannot_run_here_is_refused(tune, small_model):
    refusal = tune.refuses(small_model, "--target", "cortex-a76,cortex-a53")
    assert "code for cortex-a53, the lowest in the list, cannot run here" in refusal
