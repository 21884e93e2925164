"""A driver of the user's own, in a library, in the commands and in tuning."""

import ctypes
import gc
import json
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tilewright
from link.test_libraries import CC, STRICT

TARGET = ("--target", "edge16", "--host-speed", 0.001)
X = np.random.default_rng(0).standard_normal((1, 16, 8, 8), np.float32)
FUNCTIONS = ("open", "allocate", "copy_in", "run", "wait", "copy_out")
STUBBORN_DRIVER = Path(__file__).with_name("stubborn_driver.c")


def check_stubborn_driver(printed):
    hardware, failed, _, hung = printed.splitlines()
    assert hardware == "element_bytes=1 extensions=1 dim=16"
    assert failed.startswith("4 ") and failed.endswith("failed in allocate: its address is zero, or is not aligned")
    assert hung.startswith("4 ") and hung.endswith("timed out: allocate has not returned within 100 ms")


@pytest.fixture(scope="session")
def drivers(root, tmp_path_factory):
    """A folder with the example, built as its guide says, and with faulty.so."""
    folder, source = tmp_path_factory.mktemp("drivers"), root / "examples/driver"
    strict = ["-Wall", "-Wextra", "-Werror"]
    configure = ["cmake", "-S", source, "-B", ".", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={folder}/installed"]
    faulty = ["cc", "-shared", "-fPIC", *strict, f"-I{source}", f"-I{root}/include", "-o", "faulty.so"]
    for command in (
        ["cmake", "--install", root / "build", "--prefix", "installed"],
        [*configure, f"-DCMAKE_C_FLAGS={shlex.join(strict)}"],
        ["cmake", "--build", "."],
        [*faulty, f'-DDEVICE_PROGRAM="{folder}/device"', Path(__file__).with_name("faulty_driver.c")],
    ):
        subprocess.run(command, cwd=folder, check=True)
    return folder


class Rig:
    """Controls faulty.so."""

    def __init__(self, path, folder):
        self.path, self.folder = path, folder

    def plan(self, function, kind, nth=1):
        (self.folder / "fault").write_text(f"{function} {nth} {kind}")

    def calls(self, function):
        lines = map(str.split, (self.folder / "calls").read_text().splitlines())
        return [int(number) for name, number in lines if name == function]

    def wake_and_await_closing(self):
        (self.folder / "wake").touch()
        deadline = time.monotonic() + 60
        while len(self.calls("close")) < len(self.calls("open")):
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.fixture
def rig(drivers, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("rig")
    monkeypatch.setenv("TEST_DRIVER", str(folder))
    return Rig(drivers / "faulty.so", folder)


@pytest.fixture
def model(make_model, make_data_set):
    """Two regions, of which the second needs more memory."""
    graph = """g (float[1,16,8,8] x) => (float[1,48,8,8] y) {
        a = Conv<pads=[1,1,1,1]>(x, w1, b1)
        s = Softmax<axis=1>(a)
        c = Conv(s, w2)
        y = Sigmoid(c)
    }"""
    path = make_model(graph, {"w1": (24, 16, 3, 3), "b1": (24,), "w2": (48, 24, 1, 1)})
    make_data_set(path, {"x": X})
    return path


@pytest.fixture
def library(tune, model):
    assert tune.json("build", model, *TARGET, "--calibrate", ".", "-o", "model.so")["region_count"] == 2
    return tune.folder / "model.so"


def run(session, x=X):
    return session.run(None, {"x": x})[0].tobytes()


def records_of(tune, log="tuning.db"):
    """With the descriptions of their targets."""
    lines = [json.loads(line) for line in tune("db", "export", "--db", log).stdout.splitlines()]
    targets = {line["key"]: line["description"] for line in lines if line.get("kind") == "target"}
    return [line | {"target": targets[line["target"]]} for line in lines if line.get("kind") == "record"]


def test_the_example_gives_the_emulator_s_bytes_everywhere(tune, library, drivers):
    driver = drivers / "libforward.so"
    expected = run(tilewright.InferenceSession(library))
    assert run(tilewright.InferenceSession(library, driver=driver)) == expected
    tune("worker", "--dynamic", "-o", "dynamic")
    for options in (
        ("--driver", driver),
        ("--worker", f"./dynamic --driver {driver}"),
        ("--worker", f"{tune.program} worker --driver {driver}"),
    ):
        tune("run", library, *options, "--inputs", "test_data_set_0", "--outputs", "out.npz")
        assert np.load(tune.folder / "out.npz")["y"].tobytes() == expected
    tune("verify", library, "--driver", driver, "--test-data", ".")
    measured = tune.json("bench", library, "--driver", driver, "--runs", 2)
    assert measured["device"]["name"] == "forwarded emulator"
    assert 0 < measured["device"]["regions_ms"]["median"] < measured["latency_ms"]["median"]


def test_weights_are_copied_once_and_runs_take_turns(library, rig):
    emulated, session = tilewright.InferenceSession(library), tilewright.InferenceSession(library, driver=rig.path)
    run(session), run(session)
    copies, programs, blocks = rig.calls("copy_in"), rig.calls("run"), rig.calls("allocate")
    assert max(copies) > 24 * 16 * 9
    inputs = [X * scale for scale in (0.5, -1, 2, 0.1, 1, -0.3)]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(partial(run, session), inputs)) == [run(emulated, x) for x in inputs]
    assert sorted(rig.calls("copy_in")[len(copies) :]) == [16 * 64] * 6 + [24 * 64] * 6
    assert set(rig.calls("run")[len(programs) :]) == set(programs[-2:])
    assert rig.calls("allocate") == blocks
    del session
    assert (len(rig.calls("open")), len(rig.calls("close"))) == (1, 1)


def test_a_failure_of_any_call_is_an_error_and_the_next_run_is_right(library, rig):
    expected = run(tilewright.InferenceSession(library))
    for function, nth in [*((function, 1) for function in FUNCTIONS), *((function, 2) for function in FUNCTIONS[1:])]:
        session = tilewright.InferenceSession(library, driver=rig.path)
        rig.plan(function, "fail", nth)
        with pytest.raises(tilewright.Error, match=f"the driver 'test rig' failed in {function}: the link is down"):
            run(session)
        assert run(session) == expected
        del session
    gc.collect()
    assert len(rig.calls("close")) == len(rig.calls("open")) - 1


def test_a_hang_is_a_timeout_and_the_session_stays_safe(library, rig, monkeypatch):
    monkeypatch.setenv("TEST_DRIVER_TIMEOUT", "1")
    expected = run(tilewright.InferenceSession(library))
    session = tilewright.InferenceSession(library, driver=rig.path)
    for function in ("open", "wait", "copy_out"):
        rig.plan(function, "hang")
        with pytest.raises(tilewright.Error, match=f"timed out: {function} has not returned within 1000 ms"):
            run(session)
    assert run(session) == expected
    rig.plan("close", "hang")
    del session
    gc.collect()  # The library is closed while four threads are still in the driver.
    rig.wake_and_await_closing()
    assert len(rig.calls("copy_out")) == 3, "a thread that was left behind only closes its device"


def test_an_incomplete_driver_is_refused(library, rig, tune, model):
    built = ctypes.CDLL(str(library))
    built.model_last_error.restype = ctypes.c_char_p
    get_driver = ctypes.CDLL(str(rig.path)).tilewright_get_driver
    get_driver.restype = ctypes.POINTER(ctypes.c_uint64 * 12)
    for field, value, cause in ((0, 8, b"size is 8"), (1, 0, b"a name"), (2, 2**64 - 1, b"timeout"), (11, 0, b"wait")):
        driver = (ctypes.c_uint64 * 12)(*get_driver().contents)
        driver[field] = value
        assert built.model_create_with_driver(0, driver, ctypes.byref(ctypes.c_void_p())) == 1
        assert cause in built.model_last_error()

    tune("build", model, "-o", "cpu.so")
    with pytest.raises(tilewright.InputError, match="built for a CPU"):
        tilewright.InferenceSession(tune.folder / "cpu.so", driver=rig.path)
    with pytest.raises(tilewright.InputError, match="does not export"):
        tilewright.InferenceSession(library, driver=library)
    tune("worker", "-o", "static")
    for subject, options, cause in (
        ("cpu.so", ("--driver", rig.path), "for a CPU alone"),
        (model, ("--driver", rig.path), "for a CPU alone"),
        (library, ("--driver", "it's not.so"), "cannot load ./it's not.so"),
        (library, ("--driver", library), "does not export tilewright_get_driver"),
        (library, ("--driver", rig.path, "--worker", "./static"), "give it to the worker"),
        (library, ("--worker", f"./static --driver {rig.path}"), "a static program"),
    ):
        assert cause in tune.refuses("bench", subject, *options)
    rig.plan("wait", "fail")
    assert "failed in wait: the link is down" in tune.refuses("bench", library, "--driver", rig.path)


def test_tuning_counts_the_device_s_time_and_builds_use_it(tune, model, rig):
    (rig.folder / "contrary").touch()
    on_device = (*TARGET, "--driver", rig.path)
    result = tune.json(model, *on_device, "--trials", 16)
    assert (result["trials"], result["failed_trials"], result["device"]["name"]) == (16, 0, "test rig")
    assert result["device"]["layers_ms"]["tuned"] < result["device"]["layers_ms"]["default"]
    assert result["cycles"]["tuned"] > result["cycles"]["default"]
    timed = [record for record in records_of(tune) if record["target"].get("device") == "test rig"]
    assert len(timed) == 2
    assert all("nanoseconds" in record and "cycles" not in record for record in timed)
    emulated = tune("build", model, *TARGET, "--calibrate", ".", "-o", "model.so", "--json")
    assert json.loads(emulated.stdout)["tuned_task_count"] == 0
    assert "records only for edge16, the 16x16 array of the device 'test rig'" in emulated.stderr

    # Later, without the device.
    tune("target", "--target", "edge16", "--driver", rig.path, "-o", "device.json")
    by_file = ("--target", "device.json", *TARGET[2:])
    tune("build", model, *by_file, "--calibrate", ".", "--require-tuned", "-o", "model.so")
    assert tune.json("inspect", "model.so")["cycles"] == result["cycles"]
    tune("verify", "model.so", "--driver", rig.path, "--test-data", ".")
    assert "nothing here drives that" in tune.refuses(model, *by_file, "--trials", 1)


@pytest.mark.parametrize(
    ("function", "nth", "kind"), [("wait", 1, "fail"), ("wait", 1, "hang"), ("open", 3, "hang"), ("run", 1, "crash")]
)
def test_a_fault_in_tuning_costs_one_trial(tune, model, rig, function, nth, kind):
    rig.plan(function, kind, nth)
    result = tune.json(model, *TARGET, "--driver", rig.path, "--trials", 8, "--timeout", "2s")
    assert (result["trials"], result["failed_trials"], result["tuned_task_count"]) == (8, 1, 2)


def test_a_candidate_s_bytes_are_checked_on_the_device(tune, model, rig):
    options = (model, *TARGET, "--driver", rig.path)
    tune(*options, "--trials", 2)
    rig.plan("copy_out", "spoil", 2)  # The first is the baseline's.
    assert tune.json(*options, "--trials", 1)["failed_trials"] == 1


def test_a_night_on_a_device_is_raced(tune, model, drivers):
    keys = {"path": "model.onnx", "target": "edge16", "host": "x86-64-v2", "driver": str(drivers / "libforward.so")}
    keys |= {"calibrate": ".", "test_data": ".", "host_speed": 0.001, "trials": 5}
    keys |= {"race_time": "1ms", "threshold_percent": 1e6}
    (tune.folder / "suite.toml").write_text(
        "[[model]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())
    )
    first, second = (tune.json("regress", "suite.toml")["models"][0] for _ in range(2))
    assert (first["verdict"], second["baseline_date"]) == ("new", first["date"])
    assert "latency_ms" in second and "cycles" not in second


@pytest.mark.parametrize("kind", ["so", "a"])
def test_a_c_program_outlives_its_driver(tune, model, kind):
    tune("build", model, *TARGET, "--calibrate", ".", "-o", f"model.{kind}")
    compile_it = [CC, *STRICT, STUBBORN_DRIVER, "-I.", f"./model.{kind}", "-lm", "-pthread", "-o", "user"]
    subprocess.run(compile_it, cwd=tune.folder, check=True)
    check_stubborn_driver(subprocess.check_output("./user", cwd=tune.folder, text=True, timeout=60))
