"""Streams a language model's replies: python chat.py MODEL_FOLDER [LIBRARY] [--prompt TEXT]

The folder is what ONNX Runtime GenAI's builder writes: see docs/language-models.md.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tilewright

ROOM = 2048  # The longest conversation, in tokens.


class Generator:
    """Keeps the keys and values of the tokens so far, and feeds the model only those that are new."""

    def __init__(self, model: Path, decoder: dict[str, Any]) -> None:
        self.session = tilewright.InferenceSession(model)
        self.binding = self.session.io_binding()
        self.binding.bind_output("logits")
        self.seen: list[int] = []
        self.types = {port.name: port.type for port in self.session.get_inputs()}
        shape = (1, decoder["num_key_value_heads"], ROOM, decoder["head_size"])
        for layer in range(decoder["num_hidden_layers"]):
            for part in ("key", "value"):
                past = decoder["inputs"][f"past_{part}_names"] % layer
                cache = tilewright.OrtValue.ortvalue_from_shape_and_type(
                    shape, "f2" if "16" in self.types[past] else "f4"
                )
                # One buffer as both past and present is updated in place.
                self.binding.bind_ortvalue_input(past, cache)
                self.binding.bind_ortvalue_output(decoder["outputs"][f"present_{part}_names"] % layer, cache)

    def next_token(self, tokens: list[int]) -> int:
        shared = next((k for k, (a, b) in enumerate(zip(self.seen, tokens, strict=False)) if a != b), len(self.seen))
        first = min(shared, len(tokens) - 1)
        self.binding.bind_cpu_input("input_ids", [tokens[first:]])
        self.binding.bind_cpu_input("attention_mask", np.ones((1, len(tokens)), np.int64))
        if "position_ids" in self.types:
            self.binding.bind_cpu_input("position_ids", np.arange(first, len(tokens))[None])
        self.session.run_with_iobinding(self.binding)
        self.seen = list(tokens)
        return int(self.binding.get_outputs()[0].numpy()[0, -1].argmax())

    def reply(self, prompt: list[int], ends: set[int], longest: int) -> Iterator[list[int]]:
        """Yields the reply so far after each token."""
        reply: list[int] = []
        while len(reply) < min(longest, ROOM - len(prompt)) and (token := self.next_token(prompt + reply)) not in ends:
            reply.append(token)
            yield reply


def main() -> None:
    from transformers import AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("library", type=Path, nargs="?", help="without one, the folder's model is built first")
    parser.add_argument("--prompt", help="without one, each line of the input is a turn")
    parser.add_argument("--longest", type=int, default=256, help="tokens in a reply")
    options = parser.parse_args()

    config = json.loads((options.folder / "genai_config.json").read_text())
    if not config["search"]["past_present_share_buffer"]:
        sys.exit("this model's caches have no room to grow in; export it with -p int4 or -p fp32")
    decoder = config["model"]["decoder"]
    generator = Generator(options.library or options.folder / decoder["filename"], decoder)
    tokenizer = AutoTokenizer.from_pretrained(options.folder)
    ends = set(np.ravel(config["model"]["eos_token_id"]).tolist())
    turns = []
    for line in [options.prompt] if options.prompt else sys.stdin:
        turns.append({"role": "user", "content": line.strip()})
        prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False)
        if len(prompt) >= ROOM:
            sys.exit(f"the conversation has {len(prompt)} tokens, and there is room for {ROOM}")
        shown, times = "", [time.perf_counter()]
        for reply in generator.reply(prompt, ends, options.longest):
            times.append(time.perf_counter())
            text = tokenizer.decode(reply).rstrip("\ufffd")  # A character may take several tokens.
            print(text[len(shown) :], end="", flush=True)
            shown = text
        print(flush=True)
        turns.append({"role": "assistant", "content": shown})
        if len(times) > 2:
            first, rate = 1e3 * (times[1] - times[0]), (len(times) - 2) / (times[-1] - times[1])
            print(f"[first token after {first:.0f} ms, then {rate:.0f} a second]", file=sys.stderr)


if __name__ == "__main__":
    main()
