"""One engine that generates text, in a process of its own: python engine.py MODEL FOLDER THREADS

MODEL is a library, or an ONNX file for ONNX Runtime. Both get the same calls, with the cache in place if the model has
room in it. For each length that it reads, it times a prompt of that length and the tokens after it. It prints those
seconds and its peak memory. For a file's name, it saves there the logits of a prompt and of the tokens after it.
"""

import itertools
import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

ROOM = 1100  # In the cache, in tokens.
TOKENS = 24  # After each prompt.
FRAMES = 1500  # Of Whisper's encoder, for which noise stands in.
TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(int32)": "i4", "tensor(int64)": "i8"}


class Decoder:
    def __init__(self, model: str, folder: Path, threads: int) -> None:
        if model.endswith(".so"):
            import tilewright as engine

            self.session: Any = engine.InferenceSession(model, threads=threads)
        else:
            os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports its use to its makers.
            import onnxruntime as engine  # type: ignore[no-redef]

            options = engine.SessionOptions()
            options.intra_op_num_threads = threads
            options.log_severity_level = 3
            self.session = engine.InferenceSession(model, options)
        self.version = engine.__version__
        config = json.loads((folder / "genai_config.json").read_text())
        self.in_place = config["search"]["past_present_share_buffer"]
        self.types = {port.name: TYPES[port.type] for port in self.session.get_inputs()}
        self.text = np.load(folder / "tokens.npy").astype(self.types["input_ids"])
        self.binding = self.session.io_binding()
        self.binding.bind_output("logits")

        decoder = config["model"]["decoder"]
        heads, size, names = (
            decoder["num_key_value_heads"],
            decoder["head_size"],
            decoder["inputs"] | decoder["outputs"],
        )
        self.caches: dict[str, Any] = {}
        self.presents: dict[str, str] = {}
        rng = np.random.default_rng(0)
        for layer, part in itertools.product(range(decoder["num_hidden_layers"]), ("key", "value")):
            past, present = (names[f"{time}_{part}_names"] % layer for time in ("past", "present"))
            empty = np.zeros((1, heads, ROOM if self.in_place else 0, size), self.types[past])
            self.caches[past], self.presents[present] = engine.OrtValue.ortvalue_from_numpy(empty), past
            if self.in_place:
                self.binding.bind_ortvalue_input(past, self.caches[past])
                self.binding.bind_ortvalue_output(present, self.caches[past])
            if cross := names.get(f"cross_past_{part}_names"):
                self.caches[cross % layer] = rng.standard_normal((1, heads, FRAMES, size), np.float32)
                self.binding.bind_cpu_input(cross % layer, self.caches[cross % layer])

    def step(self, begin: int, end: int) -> float:
        """Feeds a part of the text, and returns the seconds that took."""
        start = time.perf_counter()
        if not self.in_place:
            pasts = self.binding.get_outputs()[1:] if begin > 0 else map(self.caches.get, self.presents.values())
            for (present, name), past in zip(self.presents.items(), pasts, strict=True):
                self.binding.bind_ortvalue_input(name, past)
                self.binding.bind_output(present)
        self.binding.bind_cpu_input("input_ids", self.text[None, begin:end])
        if "attention_mask" in self.types:
            self.binding.bind_cpu_input("attention_mask", np.ones((1, end), np.int64))
        if "position_ids" in self.types:
            self.binding.bind_cpu_input("position_ids", np.arange(begin, end)[None])
        self.binding.bind_output("logits")
        self.session.run_with_iobinding(self.binding)
        return time.perf_counter() - start

    def times(self, prompt: int) -> dict[str, float]:
        first = self.step(0, prompt)
        later = [self.step(k, k + 1) for k in range(prompt, prompt + TOKENS)]
        status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
        return {"prompt": first, "token": statistics.median(later), "bytes": 1024 * int(status["VmHWM"].split()[0])}

    def logits(self, prompt: int = 200) -> Any:
        rows = []
        for begin, end in [(0, prompt), *((k, k + 1) for k in range(prompt, prompt + TOKENS))]:
            self.step(begin, end)
            rows.append(self.binding.get_outputs()[0].numpy()[0].astype(np.float32))
        return np.concatenate(rows)


def main(model: str, folder: str, threads: str) -> None:
    decoder = Decoder(model, Path(folder), int(threads))
    print(json.dumps({"version": decoder.version}), flush=True)
    for request in map(str.strip, sys.stdin):
        if not request.isdigit():
            np.save(request, decoder.logits())
        print(json.dumps(decoder.times(int(request)) if request.isdigit() else {}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
