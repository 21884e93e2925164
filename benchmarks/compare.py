"""Tunes each model, checks its outputs, and races it against ONNX Runtime and OpenVINO, on equal threads and shapes.

A FOLDER holds model.onnx and test_data_set_0, which gives the shapes. benchmarks/zoo/make.py makes such folders.
For --max-error it also holds calibration/, the samples that tuning gets, and unseen/, the data sets on which each
engine's error is taken. The budgets are tuned after float32 and in their order, each from the log so far.

A tuning or a race that is in the work folder is not done again, unless its options, the model or the tool differ.
To adopt a float32 tuning from elsewhere, put its log and what --json printed in WORK/NAME/threadsT-trialsN/, as
tuning.db and tuning.json.
"""

import argparse
import contextlib
import hashlib
import json
import math
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

from benchmarks import tables
from benchmarks.engine import DataSet
from benchmarks.race import PEERS, ROOT, BenchError, Entrant, peer_python, race
from benchmarks.tables import Result, scientific

TUNE = Path(os.environ.get("TILEWRIGHT_TUNE", ROOT / "build" / "bin" / "tune"))


@dataclass(frozen=True)
class Finished:
    json: dict[str, Any]
    seconds: float
    peak_bytes: int  # Of the largest process.


@dataclass(frozen=True)
class Budget:
    limit: float
    trials: int | None  # If they are not those of float32.

    @property
    def name(self) -> str:
        return scientific(self.limit)


def parse_budget(text: str) -> Budget:
    limit, _, trials = text.partition(":")
    with contextlib.suppress(ValueError):
        budget = Budget(float(limit), int(trials) if trials else None)
        if 0 < budget.limit < math.inf and (budget.trials or 0) >= 0:
            return budget
    raise argparse.ArgumentTypeError(f"'{text}' is not a positive number, as 1e-2, or one with its trials, as 1e-2:500")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tool_hash() -> str:
    """Nearly all of the tool is in the library beside the command."""
    return " ".join(map(file_hash, [TUNE, *TUNE.resolve().parent.parent.glob("lib/libtilewright.so")]))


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


def read_data_sets(model: Path, folders: Iterable[Path]) -> list[DataSet]:
    def outputs(folder: Path) -> list[Any]:
        count = len(list(folder.glob("output_*.pb")))
        return [numpy_helper.to_array(onnx.load_tensor(folder / f"output_{position}.pb")) for position in range(count)]

    return [(read_inputs(model, folder), outputs(folder)) for folder in folders]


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
        self.calibration = folder / "calibration"
        self.unseen = sorted(folder.glob("unseen/test_data_set_*")) or [self.data_set]
        self.inputs = read_inputs(self.model, self.data_set)
        self.hashes = {"tool": tool_hash(), "model": file_hash(self.model)}
        effort = "untuned" if options.untuned else f"trials{options.trials}"
        sizes = "-dynamic" if options.dynamic else ""
        self.work: Path = options.work / self.name / f"threads{options.threads}-{effort}{sizes}"
        self.work.mkdir(parents=True, exist_ok=True)

    def result(self) -> Result:
        saved = self.work / "result.json"
        conditions = {key: getattr(self.options, key) for key in ("rounds", "turn", "rel_l2", "peers", "peer_python")}
        conditions |= self.hashes | {"budgets": [[budget.limit, budget.trials] for budget in self.options.budgets]}
        if saved.exists() and not self.options.race_again:
            result: Result = json.loads(saved.read_text())
            if result["conditions"] == conditions:
                self.say("already measured")
                return result
        result = {"conditions": conditions, **self.measure()}
        write_json(saved, result)
        return result

    def library(self, build: str) -> Path:
        """`build` is "untuned", "tuned" or a budget's name."""
        return self.work / f"{build}.so"

    def measure(self) -> Result:
        self.say("building untuned")
        untuned = self.tune("build", *self.build_options("untuned", self.work / "no-log.db"))
        self.verify(self.library("untuned"))
        tunings = {} if self.options.untuned else self.tunings()
        result: Result = {"untuned_build_seconds": untuned.seconds, "tunings": tunings}
        result["latency_ms"], result["engines"] = self.race(["untuned", *tunings])
        timing = ["--inputs", self.data_set, "--threads", self.options.threads, "--duration", self.options.turn]
        result["profiles"] = {
            build: self.tune("bench", self.library(build), "--profile", *timing).json
            for build in tunings or ["untuned"]
        }
        return result

    def race(self, builds: list[str]) -> tuple[dict[str, list[float]], dict[str, dict[str, Any]]]:
        self.say("racing")
        with tempfile.TemporaryDirectory(dir=self.work) as scratch:
            inputs, unseen = Path(scratch, "inputs"), Path(scratch, "unseen")
            inputs.write_bytes(pickle.dumps(self.inputs))
            unseen.write_bytes(pickle.dumps(read_data_sets(self.model, self.unseen)))
            entrants = {
                build: Entrant(Path(sys.executable), "tilewright", self.library(build), data_sets=unseen)
                for build in builds
            }
            for peer in self.options.peers:
                python = Path(self.options.peer_python or peer_python(peer))
                entrants[peer] = Entrant(python, peer, self.model, data_sets=unseen)
            return race(entrants, inputs, self.options.threads, self.options.rounds, self.options.turn)

    def build_options(self, build: str, log: Path) -> list[Any]:
        options = [self.model, "-o", self.library(build), "--db", log, "--threads", self.options.threads]
        if not self.options.dynamic:
            options += ["--input-shapes", shapes_text(self.inputs)]
        return [*options, "--inputs", self.data_set]

    def tunings(self) -> dict[str, dict[str, Any]]:
        """Builds float32 and each budget, and returns what their tunings printed."""
        log = self.work / "tuning.db"
        tunings = {"tuned": self.search("tuned", log, self.options.trials)}
        self.verify(self.library("tuned"))
        for budget in self.options.budgets:
            earlier, log = log, self.work / f"tuning-{budget.name}.db"
            trials = self.options.trials if budget.trials is None else budget.trials
            tunings[budget.name] = self.search(budget.name, log, trials, earlier, ["--max-error", budget.name])
        return tunings

    def search(
        self, build: str, log: Path, trials: int, earlier: Path | None = None, budget: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Its log starts as a copy of the `earlier` one, so that a step can be taken again without those before it."""
        saved = log.with_suffix(".json")
        start = file_hash(earlier.with_suffix(".json")) if earlier else None
        conditions = self.hashes | {"trials": trials, "start": start}
        if saved.exists() and log.exists():
            tuning: dict[str, Any] = json.loads(saved.read_text())
            made_with = tuning.get("conditions", conditions)  # An adopted tuning has none.
            if made_with == conditions | ({"tool": made_with["tool"]} if self.options.race_again else {}):
                self.say(f"building {build} from {log.name}")
                self.tune("build", *self.build_options(build, log), *budget)
                return tuning
        self.say(f"tuning {' '.join(budget) or 'float32'}; progress is in {self.work / 'messages.log'}")
        # Nothing of an interrupted run stays, or the time and the trials reported would be a part of what was spent.
        for stale in [saved, *self.work.glob(f"{log.name}*")]:
            stale.unlink(missing_ok=True)
        if earlier:
            shutil.copyfile(earlier, log)
        samples = ["--calibrate", self.calibration] if budget else []
        run = self.tune(*self.build_options(build, log), *budget, *samples, "--trials", trials)
        tuning = run.json | {"seconds": run.seconds, "peak_bytes": run.peak_bytes, "conditions": conditions}
        write_json(saved, tuning)
        return tuning

    def verify(self, library: Path) -> None:
        report = self.tune("verify", library, "--test-data", self.data_set, "--rel-l2", self.options.rel_l2).json
        for output in report["data_sets"][0]["outputs"]:
            if not output["passed"]:
                raise BenchError(f"{library.name} is wrong in '{output['name']}': {output['difference']}")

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


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("folders", nargs="+", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    add("--trials", type=int, default=2000, help="for each model (default: %(default)s)")
    budget_help = "also tune under this error budget, with TRIALS new trials (default: as many again); repeatable"
    add("--max-error", dest="budgets", action="append", type=parse_budget, metavar="X[:TRIALS]", help=budget_help)
    add("--untuned", action="store_true", help="race the default schedules only")
    add("--dynamic", action="store_true", help="leave our libraries' symbolic sizes open; the peers still fix theirs")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every engine (default: %(default)s)")
    add("--rounds", type=int, default=9, help="of a race (default: %(default)s)")
    add("--turn", type=float, default=0.3, metavar="SECONDS", help="an engine's time in a round (default: %(default)s)")
    add("--rel-l2", type=float, default=2e-4, help="the limit on float32's error (default: %(default)s)")
    add("--work", type=Path, default=ROOT / "build" / "bench", help="for logs and results (default: build/bench)")
    add("--race-again", action="store_true", help="build and race anew, and keep tunings made by another tool")
    add("--peer", dest="peers", action="append", choices=PEERS, help="repeatable (default: all)")
    add("--peer-python", metavar="PYTHON", help="one that has the peers (default: install them from PyPI)")
    options = parser.parse_intermixed_args(arguments)
    options.peers = options.peers or list(PEERS)
    options.budgets = options.budgets or []

    if options.rounds < 2 or min(options.trials, options.threads, options.turn) <= 0:
        parser.error("--rounds must be at least 2, and --trials, --threads and --turn more than 0")
    if options.budgets and options.untuned:
        parser.error("--max-error needs tuning, so it cannot go with --untuned")
    if len({budget.limit for budget in options.budgets}) < len(options.budgets):
        parser.error("a budget is given twice")
    for folder in options.folders:
        if not (folder / "model.onnx").is_file() or not (folder / "test_data_set_0").is_dir():
            parser.error(f"{folder} does not hold model.onnx and test_data_set_0")
        if options.budgets and not all((folder / samples).is_dir() for samples in ("calibration", "unseen")):
            parser.error(
                f"{folder} does not hold calibration/ and unseen/; benchmarks/zoo/make.py adds them to the zoo"
            )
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

    sections = {
        f"{name}, {build}": tables.kernels(profile)
        for name, result in results.items()
        for build, profile in result["profiles"].items()
    }
    if results:
        budgets = [budget.name for budget in options.budgets]
        sections |= {f"Budget {budget}": tables.under_budget(results, budget) for budget in budgets}
        if budgets:
            sections["Budgets"] = tables.all_budgets(results, budgets)
        builds = ["untuned"] if options.untuned else ["untuned", "tuned"]
        sections["Float32"] = tables.summary(results, builds, options.peers)
    parts = [f"### {heading}\n\n{text}" for heading, text in sections.items()]
    if failures:
        parts.append(f"**Failed, and left out of the mean:** {', '.join(failures)}")
    report = "\n\n".join(parts) + "\n"
    (options.work / "report.md").write_text(report)
    print(report, end="")
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from the step that was being taken.", file=sys.stderr)
        sys.exit(130)
