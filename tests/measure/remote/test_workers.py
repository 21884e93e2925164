"""--worker: tuning on other machines, and what goes wrong with them."""

import contextlib
import json
import os
import shlex
import signal
import subprocess

import numpy as np
import pytest

import tilewright
from search.tuning_runs import query, record_count, start, wait_until, workers_of


@pytest.fixture
def worker(tune):
    return shlex.join([str(tune.program), "worker"])


@pytest.fixture
def fake(tune):
    """See tests/measure/faulty_worker."""
    return shlex.quote(str(tune.program.with_name("faulty_worker")))


@pytest.fixture
def data(small_model, make_data_set):
    return make_data_set(small_model, {"x": np.random.default_rng(0).standard_normal((2, 3, 9, 9), np.float32)})


def test_a_board_over_ssh_needs_only_the_static_program(tune, ssh, small_model, data, tmp_path):
    tune("worker", "-o", "board-worker")
    assert (tmp_path / "board-worker").stat().st_size < 4e6
    assert b"INTERP" not in subprocess.check_output(["llvm-readelf", "--segments", tmp_path / "board-worker"])
    board = ["--worker", f"{ssh} {tmp_path}/board-worker"]
    assert tune.json("target", *board) == tune.json("target")

    result = tune.covers(small_model, *board, "--trials", 12, "-o", "model.so")
    assert (result["trials"], result["failed_trials"], result["raced"]) == (12, 0, True)
    tune("build", small_model, "-o", "again.so", "--require-tuned")
    tune("verify", "model.so", "--test-data", data, *board)
    tune("verify", small_model, "--per-node", *board)
    assert tune.json("bench", "model.so", "--runs", 3, "--profile", *board)["kernels"][0]["share_of_peak"] > 0


def test_a_worker_measures_the_peak_of_bytes_for_a_quantised_model(tune, worker, make_model):
    weights = {"b": np.ones((80, 37), np.int8)}
    model = make_model("g (uint8[9,80] a) => (int32[9,37] y) { y = MatMulInteger(a, b) }", weights)
    peaks = tune.json("bench", model, "--runs", 3, "--profile", "--worker", worker)["peaks"]["gflops_by_factors"]
    assert peaks.keys() == {"float32", "int8"} and min(peaks.values()) > 0


def test_slurm_queues_the_copies_and_keeps_no_job(tune, slurm, worker, small_model):
    """The cluster has one node, so the second copy never leaves the queue."""
    options = ["--worker", f"srun --exclusive {worker}", "--workers", 2]
    result = tune.json(small_model, *options, "--trials", 8, env=slurm)
    assert (result["trials"], result["failed_trials"]) == (8, 0)
    wait_until(lambda: not subprocess.check_output(["squeue", "--noheader"], env=slurm))


def test_inside_an_allocation_a_worker_needs_a_whole_step(tune, slurm, worker, small_model):
    if os.cpu_count() < 2:
        pytest.skip("the cluster has one CPU")

    def in_allocation(request, step, *command):
        line = ["salloc", "--quiet", *request.split(), tune.program, *command, "--worker", f"srun {step} {worker}"]
        return subprocess.run(line, cwd=tune.folder, env=slurm, capture_output=True, text=True, timeout=120)

    for request in ("-n1 -c2", "-n2"):
        assert json.loads(in_allocation(request, "-n1 --whole", "target").stdout)["threads"] == 2
    narrow = in_allocation("--exclusive", "--exclusive", "target")
    assert json.loads(narrow.stdout)["threads"] < os.cpu_count() and "srun -n1 --whole" in narrow.stderr
    twins = in_allocation("-n2", "--exclusive", small_model, "--trials=4")
    assert twins.returncode == 2 and "several workers on one stream" in twins.stderr


def test_a_queued_command_gets_time_to_leave_its_queue(tune, worker, small_model):
    queued = "(trap 'sleep 0.3; touch left; exit' TERM; touch queued; sleep 600 & wait); true"
    working = f"until [ -e queued ]; do sleep 0.05; done; exec {worker}"
    tune(small_model, "--worker", working, "--worker", queued, "--trials", 1)
    assert (tune.folder / "left").exists()


def test_the_target_is_the_workers(tune, fake, small_model):
    options = ["--worker", f"taskset 1 {fake} cpu=core2 little=4"]
    result = tune(small_model, *options, "--trials", 3)
    assert "core2" in result.stderr and "1 big core, and not its 4 little ones" in result.stderr
    tune("target", *options, "-o", "board.json")
    target = json.loads((tune.folder / "board.json").read_text())
    assert (target["cpu"], target["threads"]) == ("core2", 1)
    assert tune.json("inspect", small_model, "--target", "board.json")["tuned_task_count"] > 0
    assert tune.json("inspect", small_model)["tuned_task_count"] == 0


def test_an_unlike_machine_gets_no_trial_and_a_late_one_joins(tune, fake, small_model):
    first = f"exec {fake} board=0.1 cpu=core2"
    later = "until [ -e tuning.db ]; do sleep 0.05; done; exec"
    workers = [first, f"{later} {fake} spoil=1 cpu=k8", f"{later} {fake} board=0 cpu=core2 vanish=1"]
    result = tune(small_model, *(f"--worker={command}" for command in workers), "--trials", 12, "--json")
    assert "is unlike the first worker's (core2" in result.stderr
    assert "vanish=1' was lost: signal 9" in result.stderr
    assert (json.loads(result.stdout)["trials"], json.loads(result.stdout)["failed_trials"]) == (12, 0)


def test_a_worker_that_is_killed_again_and_again_costs_no_trial(tune, fake, small_model, data, tmp_path):
    workers = [f"--worker=echo $$ >victim; exec {fake} board=0.02", f"--worker={fake} board=0.02"]
    tuner = start(tune, small_model, *workers, "--trials", 80, "-o", "model.so", "--json")
    wait_until(lambda: record_count(tmp_path) > 0)
    while tuner.poll() is None:
        with contextlib.suppress(ValueError, subprocess.TimeoutExpired):
            if (victim := int((tmp_path / "victim").read_text())) in workers_of(tuner):
                os.kill(victim, signal.SIGKILL)
            tuner.wait(0.3)
    printed, errors = tuner.communicate()
    assert "was lost: signal 9" in errors
    assert (json.loads(printed)["trials"], json.loads(printed)["failed_trials"]) == (80, 0)
    kernels = query(tmp_path, "SELECT workload, fingerprint FROM records")
    assert len(kernels) == len(set(kernels)) == 80
    tune("verify", "model.so", "--test-data", data)


def test_when_all_are_gone_the_run_stops_with_the_log_whole(tune, worker, small_model, tmp_path):
    once = f"[ ! -e pid ] && echo $$ >pid && exec {worker}"
    tuner = start(tune, small_model, "--worker", once, "--worker-wait", "2s", "--trials", 100000)
    wait_until(lambda: record_count(tmp_path) >= 4)
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    assert "no worker has been up for 2 s" in tuner.communicate()[1]
    assert tuner.returncode == 2
    assert query(tmp_path, "SELECT count(failure) FROM records") == [(0,)]
    assert tune.json(small_model, "--trials", 1)["trials"] == 1


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_tuner_not_even_a_command_that_is_still_waiting(tune, worker, small_model, ending):
    stubborn = "trap '' TERM; sleep 1000 & sleep 1000"
    tuner = start(tune, small_model, "--worker", worker, "--worker", stubborn, "--trials", 100000, "-o", "model.so")
    wait_until(lambda: record_count(tune.folder) >= 2)
    tuner.send_signal(ending)
    tuner.communicate(timeout=60)
    wait_until(lambda: not workers_of(tuner))
    assert {path.name for path in tune.folder.rglob("*") if "tuning.db" not in path.name} == {"model.onnx", "temporary"}


def test_what_a_model_refuses_on_a_worker_is_reported(tune, worker, small_model, tmp_path):
    tune("build", small_model, "-o", "model.so")
    np.savez(tmp_path / "in.npz", x=np.zeros((1, 3, 9, 8), np.float32))
    said = tune.refuses("run", "model.so", "--inputs", "in.npz", "--outputs", "out.npz", "--worker", worker)
    assert "is float32[1,3,9,8], but the model expects" in said


def test_python_and_suites_take_workers(tune, fake, small_model, tmp_path):
    command = f"{fake} board=0 cpu=core2"
    assert tilewright.tune(small_model, trials=4, db=tmp_path / "python.db", worker=command, workers=2)["trials"] == 4
    suite = f'trials = 4\nrace_time = "1s"\nworker = {json.dumps(command)}\n[[model]]\npath = "model.onnx"\n'
    (tmp_path / "suite.toml").write_text(suite)
    nights = [tune.json("regress", "suite.toml", status=None)["models"][0] for _ in range(2)]
    assert nights[0]["verdict"] == "new" and nights[0]["machine"].startswith("core2-")
    assert nights[1]["ratio"] > 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--worker", "no-such-program"], "'no-such-program' did not start: exit status 127"),
        (["--worker", "yes"], "something else than a worker's greeting"),
        (["--worker", "echo tilewright worker; echo nonsense; cat"], "garbled"),
        (["--worker", "echo tilewright worker; exec {fake}"], "several workers on one stream"),
        (["--worker", "{fake} version=0.0.1"], "it is version 0.0.1"),
        (["--worker", "sleep 100", "--worker-wait", "1s"], "--worker-wait allows more time"),
        (["--worker", "{fake}", "--target", "cortex-a72"], "lacks the aarch64 instruction set"),
        (["--worker", "{fake}", "--target", "edge16", "--host", "cortex-a53"], "lacks the aarch64 instruction set"),
        (["--worker", ""], "empty"),
        (["--workers", "2"], "no command"),
        (["--target", "cortex-a72"], "name such a machine with --worker"),
    ],
)
def test_refusals(tune, fake, small_model, options, cause):
    assert cause in tune.refuses(small_model, *(option.format(fake=fake) for option in options))
