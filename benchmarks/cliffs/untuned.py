"""Races untuned libraries against ONNX Runtime, one model after another, in two processes that stay."""

import argparse
import contextlib
import json
import pickle
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.compare import TUNE
from benchmarks.engine import Inputs
from benchmarks.race import BenchError, Engine, Entrant, alternate, peer_python
from benchmarks.zoo.make import open_session


@dataclass(frozen=True)
class Outcome:
    ours: list[float]  # Milliseconds, in each round.
    theirs: list[float]
    rel_l2: float  # Ours.

    @property
    def speedups(self) -> list[float]:
        return [theirs / ours for theirs, ours in zip(self.theirs, self.ours, strict=True)]

    @property
    def speedup(self) -> float:
        return statistics.median(self.speedups)


def add_race_options(parser: argparse.ArgumentParser, turn: float) -> None:
    add = parser.add_argument
    add("--threads", type=int, default=2, help="for both engines (default: %(default)s)")
    add("--rounds", type=int, default=5, help="of a race (default: %(default)s)")
    add(
        "--turn", type=float, default=turn, metavar="SECONDS", help="an engine's time in a round (default: %(default)s)"
    )
    add("--peer-python", type=Path, metavar="PYTHON", help="one that has ONNX Runtime (default: install it from PyPI)")


class Track:
    def __init__(self, work: Path, options: argparse.Namespace) -> None:
        self.work = work
        self.options = options
        self.peer = options.peer_python or peer_python("onnxruntime")
        self.engines: dict[str, Engine] = {}
        self.libraries = 0

    def build(self, model: Path) -> Path:
        """The build gets no shapes, no inputs and no log."""
        self.libraries += 1
        library = self.work / f"{self.libraries}.so"  # A process cannot load two libraries from one path.
        command = [
            TUNE,
            "build",
            model,
            "-o",
            library,
            "--db",
            self.work / "no-log.db",
            "--threads",
            self.options.threads,
        ]
        built = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if built.returncode:
            raise BenchError(built.stderr.strip())
        return library

    def race(self, model: Path, library: Path, inputs: Inputs) -> Outcome:
        given, expected = self.work / "inputs", self.work / "expected"
        given.write_bytes(pickle.dumps(inputs))
        expected.write_bytes(pickle.dumps([(inputs, open_session(model).run(None, inputs))]))
        entrants = {
            "ours": Entrant(Path(sys.executable), "tilewright", library, data_sets=expected),
            "theirs": Entrant(self.peer, "onnxruntime", model),
        }
        try:
            facts = {name: json.loads(self.load(name, entrant, given)) for name, entrant in entrants.items()}
            latencies = alternate(self.engines, self.options.rounds, self.options.turn)
        except BenchError:
            self.close()
            raise
        return Outcome(latencies["ours"], latencies["theirs"], facts["ours"]["rel_l2"])

    def load(self, name: str, entrant: Entrant, inputs: Path) -> str:
        if name in self.engines:
            return self.engines[name].ask(json.dumps(entrant.arguments(inputs, self.options.threads)))
        self.engines[name] = Engine(entrant, inputs, self.options.threads)
        return self.engines[name].answer()

    def close(self) -> None:
        while self.engines:
            self.engines.popitem()[1].close()


@contextlib.contextmanager
def open_track(options: argparse.Namespace) -> Iterator[Track]:
    with tempfile.TemporaryDirectory() as work, contextlib.closing(Track(Path(work), options)) as track:
        yield track
