"""Races language models against ONNX Runtime and llama.cpp, in alternating rounds.

    python -m benchmarks.decoders.compare OUT_DIR [MODEL...] [--trials N] [--threads N...] [--llama-cpp NAME FOLDER]...

It makes the models in OUT_DIR, with packages from PyPI. Those in 4 bits are also tuned, and raced against each build of
llama.cpp whose folder of programs is given. The first one's llama-quantize makes their files.
"""

import argparse
import contextlib
import itertools
import json
import platform
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import tables
from benchmarks.decoders.engine import TOKENS
from benchmarks.engine import relative_l2
from benchmarks.race import ROOT, Engine, Entrant, python_with

REQUIREMENTS = "onnxruntime-genai==0.18.* torch transformers onnx onnx_ir gguf"
ONNX_RUNTIME = "onnxruntime==1.32.*"
MODELS = ("smollm2_int4", "generated_int4", "smollm2_fp16", "smollm2_fp32", "whisper_fp32")
SHORT, LONG = 32, 1000
PEER = "ONNX Runtime"
WITHOUT_VNNI = "Untuned, AVX2 only"

Times = dict[str, float]


@dataclass(frozen=True)
class DecoderEntrant(Entrant):
    def command(self, inputs: Path, threads: int) -> list[Path | str]:
        return [self.python, "-m", "benchmarks.decoders.engine", self.model, inputs, str(threads)]


def tune(*arguments: Any) -> Any:
    return json.loads(subprocess.check_output([ROOT / "build/bin/tune", *map(str, arguments), "--json"]))


def in_float32(name: str) -> str:
    """A float16 model's error is measured against this one."""
    return name.replace("fp16", "fp32")


def time_llama_cpp(programs: Path, model: Path, threads: int) -> dict[int, Times]:
    """The better of its two kinds of attention."""

    def seconds(*test: int | str) -> float:
        command = [programs / "llama-bench", "-m", model, "-t", threads, "-fa", "0,1", "-r", 1, "-o", "json", *test]
        results = json.loads(subprocess.check_output([*map(str, command)], stderr=subprocess.DEVNULL))
        return min(float(result["avg_ns"]) / 1e9 for result in results)

    times = {past: {"token": seconds("-p", 0, "-n", TOKENS, "-d", past) / TOKENS} for past in (SHORT, LONG)}
    times[LONG]["prompt"] = seconds("-p", LONG, "-n", 0)
    return times


def bandwidth(threads: int) -> float:
    """In GB/s. Any model's profile has it."""
    profile = tune("bench", ROOT / "examples/convnet.onnx", "--threads", threads, "--runs", 1, "--profile")
    return float(profile["peaks"]["memory_gb_per_s"])


class Benchmark:
    def __init__(self, folder: Path, threads: int, options: argparse.Namespace) -> None:
        self.folder, self.threads, self.options = folder, threads, options
        config = json.loads((folder / "genai_config.json").read_text())["model"]
        self.model = folder / config["decoder"]["filename"]
        self.long = LONG if config["context_length"] > LONG + TOKENS else 400
        self.is_quantised = (folder / "exact.onnx").exists()
        # Both engines run in one Python, so that its own memory counts alike.
        self.python = options.peer_python or python_with("decoders-onnxruntime", ONNX_RUNTIME)
        self.files = {PEER: self.model, "Untuned": folder / "untuned.so"}
        if self.is_quantised and options.trials:
            self.files["Tuned"] = folder / "tuned.so"
        if self.is_quantised and platform.machine() == "x86_64":
            self.files[WITHOUT_VNNI] = folder / "avx2.so"
        self.bandwidths: list[float] = []
        self.gguf = folder / "q4_0.gguf"
        builds = options.llama_cpp if self.is_quantised else []
        self.llama_cpp = {f"llama.cpp, {name}": Path(programs) for name, programs in builds}

    def prepare(self) -> None:
        threads = ["--threads", self.threads]
        with tempfile.TemporaryDirectory() as work:
            log = ["--db", Path(work, "log.db")]
            tune("build", self.model, "-o", self.files["Untuned"], *threads)
            if WITHOUT_VNNI in self.files:
                tune("build", self.model, "-o", self.files[WITHOUT_VNNI], "--target", "x86-64-v3", *threads)
            if "Tuned" in self.files:
                tune(self.model, "--trials", self.options.trials, "-o", self.files["Tuned"], *threads, *log)
        if self.llama_cpp and not self.gguf.exists():
            quantise = next(iter(self.llama_cpp.values())) / "llama-quantize"
            source = self.folder / "float32.gguf"
            subprocess.run([quantise, "--pure", source, self.gguf, "Q4_0"], check=True, capture_output=True)

    def engine(self, model: Path) -> contextlib.closing[Engine]:
        engine = Engine(DecoderEntrant(self.python, model.name, model), self.folder, self.threads)
        engine.answer()
        return contextlib.closing(engine)

    def race(self) -> dict[str, list[dict[int, Times]]]:
        """Each engine's rounds. The first one is a warm-up, and tells the peak memory."""
        rounds: dict[str, list[dict[int, Times]]] = {name: [] for name in self.files | self.llama_cpp}
        with contextlib.ExitStack() as stack:
            engines = {name: stack.enter_context(self.engine(model)) for name, model in self.files.items()}
            order = list(engines)
            for number in range(self.options.rounds + 1):
                for name in order:
                    rounds[name].append({past: json.loads(engines[name].ask(past)) for past in (SHORT, self.long)})
                for name, programs in self.llama_cpp.items():
                    # Its benchmark warms itself up.
                    rounds[name].append(time_llama_cpp(programs, self.gguf, self.threads) if number else {})
                self.bandwidths.append(bandwidth(self.threads))
                order.reverse()
        return rounds

    def logits(self, model: Path) -> Any:
        with self.engine(model) as engine, tempfile.NamedTemporaryFile(suffix=".npy") as file:
            engine.ask(file.name)
            return np.load(file.name)

    def rows(self) -> list[dict[str, str]]:
        self.prepare()
        rounds = self.race()
        float_model = self.folder.with_name(in_float32(self.folder.name)) / self.model.name
        reference = self.folder / "exact.onnx" if self.is_quantised else float_model
        expected = self.logits(reference)

        def speed(name: str, past: int, part: str, tokens: int = 1) -> str:
            own, peer = ([times[past][part] for times in rounds[each][1:]] for each in (name, PEER))
            gain = statistics.median(theirs / ours for ours, theirs in zip(own, peer, strict=True))
            return f"{tokens / statistics.median(own):.0f}" + ("" if name == PEER else f" ({gain:.2f}x)")

        rows = []
        for name, (first, *_) in rounds.items():
            file = self.files.get(name, self.gguf)
            row = {
                "Model": self.folder.name,
                "Engine": name,
                **({"Threads": str(self.threads)} if len(self.options.threads) > 1 else {}),
                "Short past": speed(name, SHORT, "token"),
                "Long past": speed(name, self.long, "token"),
                "Long prompt": speed(name, self.long, "prompt", self.long),
                "File": f"{sum(part.stat().st_size for part in self.folder.glob(f'{file.name}*')) / 1e6:.0f} MB",
            }
            if name in self.files:
                row["Memory"] = " / ".join(f"{first[past]['bytes'] / 1e6:.0f}" for past in (SHORT, self.long)) + " MB"
                row["Error"] = tables.scientific(relative_l2(self.logits(file), expected), 3)
            if name == PEER:
                row["Bandwidth"] = f"{statistics.median(self.bandwidths):.0f} GB/s"
            rows.append(row)
        return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out_dir", type=lambda text: Path(text).resolve())
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--threads", type=int, nargs="+", default=[2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--llama-cpp", nargs=2, action="append", default=[], metavar=("NAME", "FOLDER"))
    parser.add_argument("--peer-python", type=Path, help="one that has all those packages (default: install them)")
    options = parser.parse_args()
    if unknown := [name for name in options.models if name not in MODELS]:
        parser.error(f"there is no model '{unknown[0]}'; choose from {', '.join(MODELS)}")
    for name in [*options.models, *map(in_float32, options.models)]:
        if not (options.out_dir / name / "tokens.npy").exists():
            python = options.peer_python or python_with("decoders", REQUIREMENTS)
            make = [python, "-m", "benchmarks.decoders.make", options.out_dir / name]
            subprocess.run(make, cwd=ROOT, stdout=sys.stderr, check=True)
    runs = itertools.product(options.models, options.threads)
    rows = [row for name, threads in runs for row in Benchmark(options.out_dir / name, threads, options).rows()]
    print(tables.table(rows, text_columns=2))


if __name__ == "__main__":
    main()
