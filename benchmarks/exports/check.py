"""Builds one library for each model of a folder, with no options, and compares it with the stored outputs.

python -m benchmarks.exports.from_torch build/exports     # And from_tensorflow and from_sklearn.
python -m benchmarks.exports.check build/exports
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks import tables
from benchmarks.compare import TUNE


def row_for(case: Path) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as work:
        library = Path(work) / "model.so"
        done = subprocess.run([TUNE, "build", case / "model.onnx", "-o", library], capture_output=True, text=True)
        if done.returncode == 0:
            command: list[str | Path] = [TUNE, "verify", library, "--test-data", case, "--json"]
            done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        return {"Export": case.name, "Result": " ".join(done.stderr[done.stderr.rfind("error: ") :].split())}
    result = json.loads(done.stdout)
    errors = [output["rel_l2"] or 0 for data in result["data_sets"] for output in data["outputs"]]
    return {
        "Export": case.name,
        "Result": "agrees" if result["passed"] else "differs",
        "Sizes": str(len(result["data_sets"])),
        "Largest relative L2": tables.scientific(max(errors), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    cases = sorted(model.parent for model in parser.parse_args().folder.glob("*/model.onnx"))
    print(tables.table([row_for(case) for case in cases], text_columns=2))


if __name__ == "__main__":
    main()
