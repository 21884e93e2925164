"""No slip on the command line costs a file, and outputs go where links, pipes and devices lead."""

import io
import json
import os
import shlex
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

GRAPH = "g (float[32,64] x) => (float[32,64] y) { y = MatMul(x, w) }"
INPUTS = {"x": np.random.default_rng(0).standard_normal((32, 64), np.float32)}
ACCELERATOR = "model.onnx --target gemmini16"

# Each command that takes the name of an output, which stands for {}.
WRITERS = [
    "build model.onnx -o new.so --depfile {}",
    "report model.onnx -o {}",
    "db export -o {}",
    "target -o {}",
    "worker -o {}",
    "cost-model train model.onnx -o {}",
    f"bench {ACCELERATOR} --runs 1 --trace {{}}",
    f"inspect {ACCELERATOR} --calibrate samples --scales {{}}",
    "emulate programs/model_region1.twp --trace {}",
    "emulate programs/model_region1.twp --export-c {}",
    "regress suite.toml --junit {}",
    "regress suite.toml --markdown {}",
]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def run(tune):
    return lambda line, **options: tune(*shlex.split(line), **options)


@pytest.fixture
def refusal(run, tmp_path):
    """The message of a command that must change nothing."""

    def refuse(line):
        before = contents(tmp_path)
        said = run(line, status=2).stderr
        assert contents(tmp_path) == before, line
        return said

    return refuse


@pytest.fixture
def model(make_model):
    return make_model(GRAPH, {"w": (64, 64)})


@pytest.fixture
def project(run, model, make_data_set, tmp_path):
    """A folder with a file of every kind."""
    make_data_set(model, INPUTS)
    onnx.save(onnx.load(model), tmp_path / "big.onnx", save_as_external_data=True, location="big.bin")
    (tmp_path / "samples").mkdir()
    for name in ("samples/0.npz", "in.npz"):
        np.savez(tmp_path / name, **INPUTS)
    (tmp_path / "mine.h").write_text("int mine(void);\n")
    (tmp_path / "suite.toml").write_text('trials = 0\nrace_time = "0.1s"\n[[model]]\npath = "model.onnx"\n')
    run("model.onnx --trials 4")
    run("db export -o log.jsonl")
    run("target -o prod.json")
    run("target --target gemmini16 -o hardware.json")
    run(f"export {ACCELERATOR} --calibrate samples --scales scales.json -o programs")
    return tmp_path


def test_no_command_replaces_a_precious_file(refusal, project):
    shutil.copy(project / "model.onnx", project / "model.backup")
    shutil.copy(project / "tuning.db", project / "other.sqlite")
    (project / "link").symlink_to("test_data_set_0/output_0.pb")
    causes = {
        "model.onnx": "this is an ONNX model",
        "model.backup": "this is an ONNX model",
        "big.bin": "this is the weights of big.onnx",
        "other.sqlite": "this is a database",
        "log.jsonl": "this is an exported tuning log",
        "mine.h": "this is a header that Tilewright did not generate",
        "test_data_set_0/output_0.pb": "this is an expected output",
        "link": "this is an expected output",
        "samples": "this is a folder",
    }
    for writer in WRITERS:
        for path, cause in causes.items():
            if not (path == "log.jsonl" and writer.startswith("db export")):
                assert cause in refusal(writer.format(path)), (writer, path)


def test_no_command_replaces_its_inputs_under_any_name(run, refusal, project):
    run("build model.onnx -o model.so")
    run("cost-model train model.onnx -o ours.model")
    (project / "apart/data").mkdir(parents=True)
    apart = project / "apart/model.onnx"
    onnx.save(onnx.load(project / "model.onnx"), apart, save_as_external_data=True, location="data/weights")
    cases = [
        ("build apart/model.onnx -o {}", "apart/data/weights", "the model's file of weights"),
        ("build model.onnx --target prod.json -o new.so --depfile {}", "prod.json", "the target's file"),
        ("model.onnx --trials 1 --cost-model ours.model -o {}", "ours.model", "the cost model"),
        ("run model.so --inputs in.npz --outputs {}", "in.npz", "the file that holds the inputs"),
        ("bench model.so --trace {}", "model.so", "the model"),
        ("db export --db log.jsonl -o {}", "log.jsonl", "the tuning log"),
        ("target --target prod.json -o {}", "prod.json", "the target's file"),
        (f"run {ACCELERATOR} --calibrate samples --inputs in.npz --outputs {{}}", "samples/0.npz", "a sample"),
        (f"verify {ACCELERATOR} --calibrate samples --scales {{}}", "samples/0.npz", "a sample"),
        (f"report {ACCELERATOR} --scales scales.json -o {{}}", "scales.json", "the file of scales"),
        ("sweep model.onnx hardware.json --calibrate samples --scales {}", "hardware.json", "the target's file"),
        ("emulate programs/model_region1.twp --trace {}", "programs/model_region1.twp", "the program"),
        ("regress suite.toml --junit {}", "suite.toml", "the suite"),
    ]
    for number, (line, name, role) in enumerate(cases):
        soft, hard = (project / f"{kind}{number}{(project / name).suffix}" for kind in ("soft", "hard"))
        soft.symlink_to(name)
        hard.hardlink_to(project / name)
        for spelling in (f"samples/../{name}", soft.name, hard.name):
            assert f"this is {role}" in refusal(line.format(spelling)), (line, spelling)


def test_two_outputs_cannot_share_a_file(refusal, model):
    assert "would both be written here" in refusal("build model.onnx -o new.so --depfile ./new.h")
    assert "this is the tuning log" in refusal("model.onnx --trials 1 --db new.so -o new.so")


def test_a_hand_written_header_stops_a_build_before_any_trial(refusal, model, tmp_path):
    (tmp_path / "model.h").write_text("int mine(void);\n")
    for line in ("build model.onnx -o model.so", "build model.onnx -o model.a", "model.onnx -o model.so"):
        assert "model.h: this is a header that Tilewright did not generate" in refusal(line)


@pytest.mark.parametrize("name", ["x.exe", "x.DYLIB", "x.dylib", "x.lib"])
def test_a_library_is_not_named_for_another_system(refusal, model, name):
    assert "Tilewright builds no" in refusal(f"build model.onnx -o {name}")


def test_a_run_cannot_make_a_failing_test_pass(run, refusal, model, make_data_set, tmp_path):
    make_data_set(model, INPUTS, {"y": np.zeros((32, 64), np.float32)})
    for inputs in ("test_data_set_0", "test_data_set_0/input_0.pb"):
        assert "an expected output" in refusal(f"run model.onnx --inputs {inputs} --outputs test_data_set_0/")
    run("verify model.onnx --test-data .", status=1)
    (tmp_path / "test_data_set_0/output_0.pb").unlink()
    run("run model.onnx --inputs test_data_set_0 --outputs test_data_set_0")
    run("verify model.onnx --test-data .")


def test_a_command_replaces_its_own_output(run, project):
    lines = [writer.format(f"out{number}" + ".c" * ("export-c" in writer)) for number, writer in enumerate(WRITERS)]
    lines += [
        f"build {ACCELERATOR} --calibrate samples -o model.so",
        f"export {ACCELERATOR} --scales scales.json --format c -o .",
        "run model.onnx --inputs test_data_set_0 --outputs results/test_data_set_0",
        "run model.onnx --inputs in.npz --outputs out.npz",
    ]
    for line in lines:
        run(line)
        run(line)


def test_an_export_keeps_a_source_file_in_its_folder(refusal, project):
    (project / "model_region1.c").write_text("int main(void) {}\n")
    assert "did not generate" in refusal(f"export {ACCELERATOR} --scales scales.json --format c -o .")


def test_an_output_goes_through_links(run, refusal, model, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/current.so").symlink_to("v1.so")
    (tmp_path / "model.so").symlink_to("store/current.so")
    for name in ("first", "second"):
        run(f"build model.onnx -o model.so --name {name}")
        assert (tmp_path / "model.so").is_symlink() and (tmp_path / "store/current.so").is_symlink()
        assert json.loads(run("inspect store/v1.so --json").stdout)["name"] == name
    (tmp_path / "loop").symlink_to("loop")
    assert "symbolic links" in refusal("target -o loop")


def test_an_output_goes_into_a_pipe(run, model, tmp_path):
    def through_a_pipe(line):
        os.mkfifo(pipe := tmp_path / "pipe")
        # Our own end for writing keeps the reader waiting for the command, and lets it go if that fails.
        with ThreadPoolExecutor() as pool:
            received = pool.submit(pipe.read_bytes)
            with pipe.open("wb"):
                run(line)
        assert stat.S_ISFIFO(pipe.stat().st_mode)
        pipe.unlink()
        return received.result()

    run("build model.onnx -o model.so")
    assert through_a_pipe("build model.onnx -o pipe") == (tmp_path / "model.so").read_bytes()
    assert not (tmp_path / "pipe.h").exists()
    np.savez(tmp_path / "in.npz", **INPUTS)
    assert np.load(io.BytesIO(through_a_pipe("run model.so --inputs in.npz --outputs pipe")))["y"].shape == (32, 64)
    run("model.onnx --trials 1")
    assert through_a_pipe("db export -o pipe").decode() == run("db export").stdout


def test_standard_output_gets_the_file_alone_and_is_appended_to(tune, run, tmp_path):
    (tmp_path / "stdout").symlink_to("/proc/self/fd/1")  # As /dev/stdout, which a mistake here should not replace.
    target = run("target").stdout
    assert run("target -o stdout").stdout == target
    (tmp_path / "notes").write_text("before\n")
    with (tmp_path / "notes").open("a") as notes:
        subprocess.run([tune.program, "target", "-o", "stdout"], cwd=tmp_path, stdout=notes, check=True)
    assert (tmp_path / "notes").read_text() == "before\n" + target


def test_an_output_goes_into_a_device(run):
    reader, terminal = os.openpty()
    run(f"target -o {os.ttyname(terminal)}")
    assert os.read(reader, 1) == b"{"
    for descriptor in (reader, terminal):
        os.close(descriptor)
