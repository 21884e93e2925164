"""The logs in released/ were written by version 0.1.0, for examples/convnet.onnx."""

import json
import shutil
from pathlib import Path

import pytest

RELEASED = Path(__file__).parent / "released"
ON_CPU = ["--target", RELEASED / "prod.json"]
ON_ACCELERATOR = ["--target", RELEASED / "hardware.json", "--scales", RELEASED / "convnet.scales.json"]


@pytest.mark.parametrize(
    ("name", "records", "options"),
    [("tuning.db", 120, ON_CPU), ("convnet.jsonl", 13, ON_CPU), ("accelerator.db", 100, ON_ACCELERATOR)],
)
def test_a_released_log_opens_whole_and_builds_the_same_in_every_form(tune, root, name, records, options):
    def build(log):
        tune("build", root / "examples/convnet.onnx", *options, "--db", log, "--require-tuned", "-o", "model.so")
        return (tune.folder / "model.so").read_bytes()

    copy = Path(shutil.copy(RELEASED / name, tune.folder))
    assert tune.json("db", "list", "--db", name)["record_count"] == records
    built = build(name)
    assert copy.read_bytes() == (RELEASED / name).read_bytes(), "reading migrates only a copy"

    tune("db", "export", "--db", name, "-o", "exported.jsonl")
    written = name if name.endswith(".db") else "imported.db"
    assert tune.json("db", "import", "exported.jsonl", "--db", written)["record_count"] == records
    assert build(written) == build("exported.jsonl") == built


def test_an_accelerator_s_samples_are_called_cycles(tune):
    lines = tune("db", "export", "--db", RELEASED / "accelerator.db").stdout
    records = [line for line in map(json.loads, lines.splitlines()) if line.get("kind") == "record"]
    assert records
    assert all("cycles" in record and "nanoseconds" not in record for record in records)
    (tune.folder / "old.jsonl").write_text(
        lines.replace('"version":2', '"version":1').replace('"cycles"', '"nanoseconds"')
    )
    assert tune("db", "export", "--db", "old.jsonl").stdout == lines


def test_a_machine_that_has_gained_a_feature_still_finds_its_records(tune, root):
    """The release knew no fullfp16 or i8mm, so it described a Neoverse N1 without."""
    model = root / "examples/convnet.onnx"
    then = tune.json("target", "--target", "neoverse-n1") | {"features": ["dotprod", "neon"]}
    tasks = tune.json("inspect", model, "--target", "neoverse-n1")["tasks"]
    header, target, record = map(json.loads, (RELEASED / "convnet.jsonl").read_text().splitlines()[:3])
    lines = [header, target | {"description": then}]
    for task in tasks:
        key, layouts, _ = task["workload"].split("/")
        form, *decisions = task["schedule"].split()
        schedule = {"form": form, "decisions": {name: int(value) for name, value in (d.split("=") for d in decisions)}}
        lines.append(record | {"task": key, "layouts": layouts, "schedule": schedule})
    (tune.folder / "then.jsonl").write_text("\n".join(map(json.dumps, lines)))

    def coverage(features):
        (tune.folder / "now.json").write_text(json.dumps(then | {"features": features}))
        explained = tune.json("db", "explain", model, "--target", "now.json", "--db", "then.jsonl")
        return {task["coverage"] for task in explained["tasks"]}

    assert coverage(tune.json("target", "--target", "neoverse-n1")["features"]) == {"tuned"}
    assert coverage(["bf16", "dotprod", "fullfp16", "i8mm", "neon"]) == {"tuned"}
    assert "tuned" not in coverage(["i8mm", "neon"])
