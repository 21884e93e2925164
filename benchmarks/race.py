"""Times engines against each other in alternating rounds, so that a drift in the machine's speed hits all alike."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


class BenchError(Exception):
    """A model cannot be measured."""


@dataclass(frozen=True)
class Peer:
    title: str
    package: str
    version: str  # For pip.
    keeps_float32: bool = True


# Each has a loader of the same name in engine.py.
PEERS = {
    "onnxruntime": Peer("ONNX Runtime", "onnxruntime", "1.26.*"),
    "openvino": Peer("OpenVINO", "openvino", "2026.*"),
    "openvino-default": Peer("OpenVINO as it comes", "openvino", "2026.*", keeps_float32=False),
}


def python_with(name: str, requirement: str) -> Path:
    """The Python of a virtual environment that holds a peer as its makers publish it."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewright" / "peers" / name
    python, stamp = folder / "bin" / "python", folder / "requirement.txt"
    if not (python.exists() and stamp.exists() and stamp.read_text() == requirement):
        print(f"Installing {requirement} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        if subprocess.run(
            [python, "-m", "pip", "install", "--quiet", *requirement.split()], stdout=sys.stderr
        ).returncode:
            raise BenchError(f"pip cannot install {requirement}; name a Python that has it with --peer-python")
        stamp.write_text(requirement)
    return python


def peer_python(name: str) -> Path:
    peer = PEERS[name]
    return python_with(peer.package, f"{peer.package}=={peer.version}")


@dataclass(frozen=True)
class Entrant:
    python: Path
    engine: str
    model: Path
    inputs: Path | None = None  # If they are not those of the race.
    data_sets: Path | None = None  # Pickled, to measure its error on.

    def arguments(self, inputs: Path, threads: int) -> list[str]:
        check = ["--check", str(self.data_sets)] if self.data_sets else []
        return [self.engine, str(self.model), str(self.inputs or inputs), str(threads), *check]

    def command(self, inputs: Path, threads: int) -> list[Path | str]:
        return [self.python, ROOT / "benchmarks" / "engine.py", *self.arguments(inputs, threads)]

    @staticmethod
    def environment() -> dict[str, str]:
        return {**os.environ, "PYTHONPATH": f"{ROOT}/python:{ROOT}", "OPENBLAS_NUM_THREADS": "1"}


class Engine:
    """A running engine.py. It is stopped between its turns, so that no thread of it spins while another is timed."""

    def __init__(self, entrant: Entrant, inputs: Path, threads: int) -> None:
        self.name = entrant.engine
        # In a process group of its own, the system ends it if we die while it is stopped.
        self.process = subprocess.Popen(
            entrant.command(inputs, threads),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=entrant.environment(),
            process_group=0,
        )

    def answer(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            raise BenchError(f"the {self.name} engine ended with status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        return line.strip()

    def ask(self, request: object) -> str:
        self.process.send_signal(signal.SIGCONT)
        print(request, file=self.process.stdin, flush=True)
        return self.answer()

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def alternate(engines: dict[str, Engine], rounds: int, seconds: float) -> dict[str, list[float]]:
    latencies: dict[str, list[float]] = {name: [] for name in engines}
    order = list(engines)
    for _ in range(rounds):
        for name in order:
            latencies[name].append(float(engines[name].ask(seconds)))
        order.reverse()
    return latencies


def race(
    entrants: dict[str, Entrant], inputs: Path, threads: int, rounds: int, seconds: float
) -> tuple[dict[str, list[float]], dict[str, dict[str, Any]]]:
    """Returns each entrant's median milliseconds in each round, and its version and error. A turn takes `seconds`."""
    with contextlib.ExitStack() as stack:
        engines = {
            name: stack.enter_context(contextlib.closing(Engine(entrant, inputs, threads)))
            for name, entrant in entrants.items()
        }
        facts = {name: json.loads(engine.answer()) for name, engine in engines.items()}
        return alternate(engines, rounds, seconds), facts
