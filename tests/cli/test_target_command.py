import json
import os
from pathlib import Path

import pytest


def test_the_host_agrees_with_the_operating_system(tune):
    host = tune.json("target")
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    flags = next(line for line in lines if line.startswith("flags")).split()
    for feature, flag in {"sse4.2": "sse4_2", "avx2": "avx2", "fma": "fma", "avx512f": "avx512f"}.items():
        assert (feature in host["features"]) == (flag in flags)
    assert host["features"] == sorted(host["features"])
    assert host["vector_bytes"] == (64 if "avx512bw" in flags else 32 if "avx2" in flags else 16)


def test_threads_follow_the_affinity_mask(tune):
    one_core = {min(os.sched_getaffinity(0))}
    assert tune.json("target", preexec_fn=lambda: os.sched_setaffinity(0, one_core))["threads"] == 1


def test_each_level_adds_features(tune):
    levels = [tune.json("target", "--target", name) for name in ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4")]
    assert [level["vector_bytes"] for level in levels] == [16, 16, 32, 64]
    features = [set(level["features"]) for level in levels]
    assert features[0] < features[1] < features[2] < features[3]


@pytest.fixture
def target_file(tune, tmp_path):
    tune("target", "--target", "x86-64-v3", "--threads", 7, "-o", "prod.json")
    return tmp_path / "prod.json"


def test_a_file_reads_the_same_however_it_is_saved(tune, target_file):
    text = target_file.read_text()
    target_file.write_bytes(("\ufeff// Production\n" + text.replace(": 7", ": 7.0")).replace("\n", "\r\n\r\n").encode())
    assert tune.json("target", "--target", target_file) == json.loads(text)
    assert tune.json("target", "--target", target_file, "--threads", 3)["threads"] == 3


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"cpu"', '"cpus"', "prod.json:3: unknown key 'cpus'"),
        ('"cpu": "x86-64-v3",', "", "the key 'cpu' is missing"),
        ('"cpu"', '"threads": 1, "cpu"', 'the key "threads" appears twice'),
        ('"cpu":', '"cpu"', "prod.json:3: this is not JSON"),
        ('  "cpu"', '<<<<<<< HEAD\n  "cpu"', "prod.json:3: the file holds a merge conflict marker"),
        ('"threads": 7', '"threads": 0', "'threads' must be a whole number from 1"),
        ('"threads": 7', '"threads": 1e999', "too large"),
        pytest.param('"fma"', "[" * 30000 + "]" * 30000, "nested more than", id="deep"),
        ('"vector_bytes": 32', '"vector_bytes": 24', "must be 16, 32 or 64"),
        ('"vector_bytes": 32', '"vector_bytes": 64', "at most 16 vector registers of 32 bytes"),
        ('"fma"', '"3dnow"', "unknown feature '3dnow'"),
        ("x86_64-", "sparc-", "is not supported"),
    ],
)
def test_a_bad_file_is_explained(tune, target_file, old, new, said):
    target_file.write_text(target_file.read_text().replace(old, new))
    assert said in tune.refuses("target", "--target", "prod.json")


def test_an_unknown_cpu_is_refused_before_it_is_compiled_for(tune, target_file, small_model):
    target_file.write_text(target_file.read_text().replace("x86-64-v3", "pentium9"))
    assert "pentium9" in tune.refuses("build", small_model, "--target", "prod.json", "-o", "model.so")
