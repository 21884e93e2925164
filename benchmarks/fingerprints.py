"""Shows whether a change to the compiler changes any kernel, or any accelerator layer's cycles. Nothing is timed.

    python benchmarks/fingerprints.py record TUNE ZOO OUT.json host gemmini16:resnet18_int8,mobilenet_v2_int8
    python benchmarks/fingerprints.py compare BEFORE.json AFTER.json

`record` builds the zoo's models with default schedules, for each target and the models after its colon, or else all.
A kernel's fingerprint is a hash of its machine code, which is found by the library's symbols. It leaves out the
kernel's constants and weights. `compare` exits with 1 if the records differ.
"""

import argparse
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# By "target/model", then by kernel or layer.
Record = dict[str, dict[str, str]]

SECTION = re.compile(r"\[ *(\d+)\] \S+ +PROGBITS +(\w+) (\w+)")
KERNEL_SYMBOL = re.compile(r"\d+: (\w+) +(\w+) FUNC .* (\d+) (kernel\d+_\S+)")


def tune(program: Path, folder: str, *arguments: object) -> Any:
    command = [*map(str, (program, *arguments)), "--json"]
    return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)


def kernel_fingerprints(library: Path) -> dict[str, str]:
    listing = subprocess.check_output(["readelf", "--wide", "--sections", "--syms", library], text=True)
    to_file = {number: int(offset, 16) - int(address, 16) for number, address, offset in SECTION.findall(listing)}
    contents, fingerprints = library.read_bytes(), {}
    for address, size, section, name in KERNEL_SYMBOL.findall(listing):
        start = int(address, 16) + to_file[section]
        fingerprints[name] = hashlib.sha256(contents[start : start + int(size, 0)]).hexdigest()[:16]
    if not fingerprints:
        sys.exit(f"{library} has no symbols of kernels")
    return fingerprints


def fingerprints_of(program: Path, model: Path, target: str) -> dict[str, str]:
    # An empty folder has no tuning log.
    with tempfile.TemporaryDirectory() as folder:
        if "dim" in tune(program, folder, "target", "--target", target):
            layers = tune(program, folder, "inspect", model, "--target", target)["layers"]
            return {f"{i} {layer['label']}": f"{layer['cycles']['default']} cycles" for i, layer in enumerate(layers)}
        tune(program, folder, "build", model, "--target", target, "--threads", 2, "-o", "model.so")
        return kernel_fingerprints(Path(folder, "model.so"))


def record(program: Path, zoo: Path, targets: list[str]) -> Record:
    every_model = sorted(path.parent.name for path in zoo.glob("*/model.onnx"))
    found = {}
    for target, _, names in (each.partition(":") for each in targets):
        for name in names.split(",") if names else every_model:
            found[f"{target}/{name}"] = fingerprints_of(program, zoo / name / "model.onnx", target)
            print(f"{target}/{name}: {len(found[f'{target}/{name}'])}", flush=True)
    return found


def differences(before: Record, after: Record) -> Iterator[str]:
    for build in sorted(before.keys() ^ after.keys()):
        yield f"{build}: only {'before' if build in before else 'after'}"
    for build in sorted(before.keys() & after.keys()):
        for name in before[build] | after[build]:
            old, new = before[build].get(name, "absent"), after[build].get(name, "absent")
            if old != new:
                yield f"{build}: {name}: {old}, now {new}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    recording, comparing = commands.add_parser("record"), commands.add_parser("compare")
    for name in ("tune", "zoo", "output"):
        recording.add_argument(name, type=Path)
    recording.add_argument("targets", nargs="+", metavar="TARGET[:MODEL,...]")
    for name in ("before", "after"):
        comparing.add_argument(name, type=Path)
    options = parser.parse_args()
    if options.command == "record":
        found = record(options.tune.resolve(), options.zoo.resolve(), options.targets)
        options.output.write_text(json.dumps(found, indent=1) + "\n")
        return
    before, after = (json.loads(path.read_text()) for path in (options.before, options.after))
    lines = list(differences(before, after))
    print("\n".join(lines) or f"The same: {sum(map(len, after.values()))} fingerprints of {len(after)} builds")
    sys.exit(1 if lines else 0)


if __name__ == "__main__":
    main()
