"""Writes valid inputs for each fuzz target to start from: python seeds.py TUNE FOLDER"""

import io
import json
import shlex
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]
NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
LARGEST = 60_000


def contents(paths):
    return [path.read_bytes() for path in sorted(paths) if path.stat().st_size <= LARGEST]


def saved(save, *arrays):
    save(file := io.BytesIO(), *arrays)
    return file.getvalue()


def split_messages(stream):
    while stream:
        end = 4 + int.from_bytes(stream[:4], "little")
        yield stream[4:end]
        stream = stream[end + 1 :]


def seeds(tune, work):
    def run(*arguments):
        return subprocess.run([tune, *arguments], cwd=work, capture_output=True, check=True).stdout

    small = ROOT / "tests/frontend/cases/batchnorm_between_convs/model.onnx"
    run(small, "--trials=3", "--db=small.db", f"--worker=tee orders | {shlex.quote(tune)} worker | tee replies")
    run(ROOT / "examples/convnet.onnx", "--trials=60", "--strategy=random")
    run(
        "export", NODE_TESTS / "test_matmul_2d/model.onnx", "--target=gemmini4-fp32", "--host-speed=0.000001", "-o", "a"
    )
    run("export", small, "--target=gemmini4-fp32", "--host-speed=0.000001", "-o", "b")
    hello, *replies = split_messages((work / "replies").read_bytes().partition(b"\n")[2])
    with closing(sqlite3.connect(work / "tuning.db")) as log:
        schedules = [text.encode() for (text,) in log.execute("SELECT schedule FROM records")]
    arrays = [np.ones((2, 3), ">f4").T, np.array(["a", "bc"]), np.array(True), np.arange(3), np.zeros((0, 2), "f2")]
    return {
        "graphs": contents([*NODE_TESTS.glob("*/model.onnx"), *ROOT.glob("tests/frontend/*/*/model.onnx")]),
        "tensors": contents(NODE_TESTS.glob("test_[cs][at]*/*/input_0.pb"))
        + [saved(np.save, array) for array in arrays]
        + [saved(np.savez, *arrays), saved(np.savez_compressed, *arrays)],
        "shapes": [b"x:1x3x224x224 a:b:[1,128] s:[]", b"batch=1,n=128", json.dumps({"preset": "edge16"}).encode()]
        + [run("target", "--target", name) for name in ("cortex-a76", "edge16")],
        "schedules": [bytes([task]) + schedule for task in range(13) for schedule in schedules[task::4]],
        "logs": [*contents(ROOT.glob("tests/**/*.jsonl")), (work / "small.db").read_bytes()],
        "messages": [b"h" + hello]
        + [b"r" + reply for reply in replies]
        + [b"o" + order for order in split_messages((work / "orders").read_bytes())],
        "programs": [path.read_bytes() for path in work.glob("[ab]/*") if b"tilewright-program" in path.read_bytes()],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        for target, inputs in seeds(sys.argv[1], Path(work)).items():
            assert inputs, target
            (folder := Path(sys.argv[2]) / target).mkdir(parents=True, exist_ok=True)
            for number, seed in enumerate(dict.fromkeys(inputs)):
                (folder / f"seed{number}").write_bytes(seed)
