"""Times `tune build` from a log in both its forms, as it is and among 200,000 records.

    python -m benchmarks.build_time MODEL.onnx FOLDER

The added records are the model's own with other task keys and extents, so each is a task that a build could borrow
from. In the last case the log has no exact match, and the build has to search them all. FOLDER keeps the logs
(0.5 GB) for the next run.
"""

import itertools
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import tables

TUNE = Path(__file__).resolve().parent.parent / "build" / "bin" / "tune"
RECORDS = 200_000
REPEATS = 3
CASES = ("The model's own records", f"Those and {RECORDS:,} more", f"Only the {RECORDS:,}")

Line = dict[str, Any]


def tune(*arguments: object) -> Any:
    return json.loads(subprocess.run([TUNE, *map(str, arguments), "--json"], capture_output=True, check=True).stdout)


def like_records(records: list[Line]) -> Iterator[Line]:
    rng = random.Random(0)
    for record in itertools.cycle(records):
        extents = [extent * rng.choice((1, 1, 2, 3)) for extent in record["extents"]]
        yield {**record, "task": f"{rng.getrandbits(64):016x}", "extents": extents}


def time_build(model: Path, log: Path) -> tuple[str, str]:
    """The seconds, and where the schedules came from."""
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        built = tune("build", model, "--db", log, "-o", log.parent / "model.so")
        seconds.append(time.perf_counter() - start)
    tasks = f"{built['tuned_task_count']} tuned, {built['borrowed_task_count']} borrowed"
    return f"{statistics.median(seconds):.1f} s", tasks


def make_logs(model: Path, folder: Path) -> None:
    tune(model, "--trials", 60, "--db", folder / "tuning.db")
    tune("db", "export", "--db", folder / "tuning.db", "-o", folder / "tuning.jsonl")
    own = [json.loads(line) for line in (folder / "tuning.jsonl").read_text().splitlines()]
    opening = [line for line in own if line.get("kind") in (None, "target")]
    many = list(itertools.islice(like_records([line for line in own if line.get("kind") == "record"]), RECORDS))
    for case, lines in zip(CASES, (own, own + many, opening + many), strict=True):
        (folder / f"{case}.jsonl").write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
        tune("db", "import", folder / f"{case}.jsonl", "--db", folder / f"{case}.db")


def main(model: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / f"{CASES[-1]}.db").exists():
        make_logs(model, folder)
    rows = []
    for case in CASES:
        database, tasks = time_build(model, folder / f"{case}.db")
        export, export_tasks = time_build(model, folder / f"{case}.jsonl")
        if export_tasks != tasks:
            sys.exit(f"{case}: the database gives {tasks}, but the export {export_tasks}")
        rows.append({"The log holds": case, "Tasks": tasks, "Database": database, "Export": export})
    print(tables.table(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
