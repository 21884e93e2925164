"""Tunes each model, checks its outputs, and races it against ONNX Runtime and OpenVINO, on equal threads and shapes.

A FOLDER holds model.onnx and test_data_set_0, which gives the shapes. benchmarks/zoo/make.py makes such folders.
A model whose result is in the work folder is not measured again, unless the options, the model or the tool differ.
"""

import argparse
import hashlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

from benchmarks import tables
from benchmarks.race import PEERS, ROOT, BenchError, Entrant, peer_python, race
from benchmarks.tables import Result

TUNE = Path(os.environ.get("TILEWRIGHT_TUNE", ROOT / "build" / "bin" / "tune"))


@dataclass(frozen=True)
class Finished:
    json: dict[str, Any]
    seconds: float
    peak_bytes: int  # Of the largest process.


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, value: Any) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, indent=1))
    partial.replace(path)


def read_inputs(model: Path, data_set: Path) -> dict[str, Any]:
    count = len(list(data_set.glob("input_*.pb")))
    tensors = [onnx.load_tensor(data_set / f"input_{position}.pb") for position in range(count)]
    names = [tensor.name for tensor in tensors]
    if not all(names):
        graph = onnx.load(model, load_external_data=False).graph
        weights = {tensor.name for tensor in graph.initializer}
        names = [value.name for value in graph.input if value.name not in weights]
    return {name: numpy_helper.to_array(tensor) for name, tensor in zip(names, tensors, strict=True)}


def shapes_text(inputs: dict[str, Any]) -> str:
    """As --input-shapes takes them."""
    return " ".join(f"{name}:[{','.join(map(str, array.shape))}]" for name, array in inputs.items())


class Benchmark:
    """One model, with a work folder for its logs, libraries and results."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.name = folder.name
        self.options = options
        self.model = folder / "model.onnx"
        self.data_set = folder / "test_data_set_0"
        self.inputs = read_inputs(self.model, self.data_set)
        budget = "untuned" if options.untuned else f"trials{options.trials}"
        sizes = "-dynamic" if options.dynamic else ""
        self.work: Path = options.work / self.name / f"threads{options.threads}-{budget}{sizes}"
        self.work.mkdir(parents=True, exist_ok=True)

    def result(self) -> Result:
        saved = self.work / "result.json"
        conditions = {key: getattr(self.options, key) for key in ("rounds", "turn", "rel_l2", "peers", "peer_python")}
        conditions |= {"tool": file_hash(TUNE), "model": file_hash(self.model)}
        if saved.exists() and not self.options.race_again:
            result: Result = json.loads(saved.read_text())
            if result["conditions"] == conditions:
                self.say("already measured")
                return result
        result = {"conditions": conditions, **self.measure()}
        write_json(saved, result)
        return result

    def measure(self) -> Result:
        self.say("building untuned")
        libraries = {"untuned": self.work / "untuned.so"}
        result: Result = {"untuned_build_seconds": self.build(libraries["untuned"], "no-log.db").seconds}
        result["rel_l2"] = {"untuned": self.verify(libraries["untuned"])}
        if not self.options.untuned:
            libraries["tuned"] = self.work / "tuned.so"
            result["tuning"] = self.search(libraries["tuned"])
            result["rel_l2"]["tuned"] = self.verify(libraries["tuned"])

        self.say("racing")
        entrants = {build: Entrant(Path(sys.executable), "tilewright", path) for build, path in libraries.items()}
        for peer in self.options.peers:
            entrants[peer] = Entrant(Path(self.options.peer_python or peer_python(peer)), peer, self.model)
        inputs = self.work / "inputs.pickle"
        inputs.write_bytes(pickle.dumps(self.inputs))
        result["latency_ms"], result["versions"] = race(
            entrants, inputs, self.options.threads, self.options.rounds, self.options.turn
        )
        best = libraries.get("tuned", libraries["untuned"])
        timing = ["--threads", self.options.threads, "--duration", self.options.turn]
        result["profile"] = self.tune("bench", best, "--profile", "--inputs", self.data_set, *timing).json
        return result

    def build_options(self, library: Path, log: str) -> list[Any]:
        options = [self.model, "-o", library, "--db", self.work / log, "--threads", self.options.threads]
        if not self.options.dynamic:
            options += ["--input-shapes", shapes_text(self.inputs)]
        return [*options, "--inputs", self.data_set]

    def build(self, library: Path, log: str) -> Finished:
        return self.tune("build", *self.build_options(library, log))

    def search(self, library: Path) -> dict[str, Any]:
        saved = self.work / "tuning.json"
        if self.options.race_again and saved.exists():
            self.build(library, "tuning.db")
            return dict(json.loads(saved.read_text()))
        self.say(f"tuning; progress is in {self.work / 'messages.log'}")
        # From an empty log, or the time and the trials reported would be only a part of what was spent.
        for stale in [saved, *self.work.glob("tuning.db*")]:
            stale.unlink(missing_ok=True)
        run = self.tune(*self.build_options(library, "tuning.db"), "--trials", self.options.trials)
        tuning = run.json | {"seconds": run.seconds, "peak_bytes": run.peak_bytes}
        write_json(saved, tuning)
        return tuning

    def verify(self, library: Path) -> float:
        """Returns the largest relative L2 error among the outputs."""
        report = self.tune("verify", library, "--test-data", self.data_set, "--rel-l2", self.options.rel_l2).json
        outputs = report["data_sets"][0]["outputs"]
        for output in outputs:
            if not output["passed"]:
                raise BenchError(f"{library.name} is wrong in '{output['name']}': {output['difference']}")
        return float(max(output["rel_l2"] or 0 for output in outputs))

    def tune(self, *arguments: Any) -> Finished:
        with (self.work / "messages.log").open("a+", errors="replace") as messages, tempfile.TemporaryFile() as output:
            print("$ tune", *arguments, file=messages, flush=True)
            first_message = messages.tell()
            start = time.perf_counter()
            process = subprocess.Popen([TUNE, *map(str, arguments), "--json"], stdout=output, stderr=messages)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode not in (0, 1):  # A check that fails is in the JSON.
                messages.seek(first_message)
                raise BenchError(f"tune ended with status {process.returncode}:\n{''.join(messages.readlines()[-5:])}")
            output.seek(0)
            return Finished(json.load(output), seconds, usage.ru_maxrss * 1024)

    def say(self, message: str) -> None:
        print(f"{self.name}: {message}", file=sys.stderr, flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("folders", nargs="+", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    add("--trials", type=int, default=2000, help="for each model (default: %(default)s)")
    add("--untuned", action="store_true", help="race the default schedules only")
    add("--dynamic", action="store_true", help="leave our libraries' symbolic sizes open; the peers still fix theirs")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every engine (default: %(default)s)")
    add("--rounds", type=int, default=9, help="of a race (default: %(default)s)")
    add("--turn", type=float, default=0.3, metavar="SECONDS", help="an engine's time in a round (default: %(default)s)")
    add("--rel-l2", type=float, default=2e-4, help="the limit on each output's error (default: %(default)s)")
    add("--work", type=Path, default=ROOT / "build" / "bench", help="for logs and results (default: build/bench)")
    add("--race-again", action="store_true", help="build and race anew, from the tuning logs in the work folder")
    add("--peer", dest="peers", action="append", choices=PEERS, help="repeatable (default: all)")
    add("--peer-python", metavar="PYTHON", help="one that has the peers (default: install them from PyPI)")
    options = parser.parse_intermixed_args()
    options.peers = options.peers or list(PEERS)

    if options.rounds < 2 or min(options.trials, options.threads, options.turn) <= 0:
        parser.error("--rounds must be at least 2, and --trials, --threads and --turn more than 0")
    for folder in options.folders:
        if not (folder / "model.onnx").is_file() or not (folder / "test_data_set_0").is_dir():
            parser.error(f"{folder} does not hold model.onnx and test_data_set_0")
    if len({folder.name for folder in options.folders}) < len(options.folders):
        parser.error("two folders have the same name, so their results would mix")
    return options


def main() -> int:
    options = parse_options()
    results: dict[str, Result] = {}
    failures = []
    for folder in options.folders:
        try:
            results[folder.name] = Benchmark(folder, options).result()
        except BenchError as error:
            print(f"{folder.name}: {error}", file=sys.stderr)
            failures.append(folder.name)

    sections = [tables.kernels(name, result) for name, result in results.items()]
    if results:
        builds = ["untuned"] if options.untuned else ["untuned", "tuned"]
        sections.append(f"### Summary\n\n{tables.summary(results, builds, options.peers)}")
    if failures:
        sections.append(f"**Failed, and left out of the mean:** {', '.join(failures)}")
    report = "\n\n".join(sections) + "\n"
    (options.work / "report.md").write_text(report)
    print(report, end="")
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from the model that was being measured.", file=sys.stderr)
        sys.exit(130)
