"""`tune db`, and logs as they travel through repositories and editors."""

import json
import resource
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

FORMATS = Path(__file__).parent / "formats"
SAMPLE = (FORMATS / "1.jsonl").read_text()
EXPORTED = SAMPLE.replace('"version":1', '"version":2', 1)
LINES = SAMPLE.splitlines()

LAYERS = """g (float[1,8,10,10] {x}) => (float[1,12,10,10] y) {{
    {inner} = Conv<pads=[1,1,1,1]>({x}, w)
    relu = Relu({inner})
    y = Conv(relu, v)
}}"""
WEIGHTS = {"w": (28, 8, 3, 3), "v": (12, 28, 1, 1)}


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def export(tune, db):
    return tune("db", "export", "--db", db).stdout


@pytest.fixture
def sample_db(tmp_path):
    execute(tmp_path / "tuning.db", (FORMATS / "1.sql").read_text())
    return tmp_path / "tuning.db"


def test_every_released_format_is_still_read(tune, sample_db):
    version = tune.json("db", "list")["format_version"]
    assert {path.name for path in FORMATS.iterdir()} == {
        f"{v + 1}.{e}" for v in range(version) for e in ("sql", "jsonl")
    }
    assert export(tune, sample_db) == export(tune, FORMATS / "1.jsonl") == EXPORTED
    execute(tune.folder / "2.db", (FORMATS / "2.sql").read_text())
    assert export(tune, "2.db") == export(tune, FORMATS / "2.jsonl") == (FORMATS / "2.jsonl").read_text()
    listing = tune.json("db", "list")
    assert (listing["record_count"], listing["selection_count"]) == (12, 1)
    assert sum(task["failed_count"] for task in listing["tasks"]) == 1


def test_a_new_log_has_the_sample_s_schema_and_version(tune):
    sample_db = tune.folder / "2.db"
    execute(sample_db, (FORMATS / "2.sql").read_text())
    tune("db", "import", FORMATS / "1.jsonl", "--db", "new.db")
    facts = (
        "SELECT name, sql, user_version, application_id FROM sqlite_schema, pragma_user_version, pragma_application_id"
    )
    with closing(sqlite3.connect(tune.folder / "new.db")) as new, closing(sqlite3.connect(sample_db)) as old:
        assert set(new.execute(facts)) == set(old.execute(facts))


def test_reading_a_missing_log_does_not_create_it(tune):
    assert tune.json("db", "list")["record_count"] == 0
    assert "no such log" in tune.refuses("db", "export", "-o", "log.jsonl")
    assert "no such log" in tune.refuses("db", "prune")
    assert "no such log" in tune.refuses("db", "import", "log.jsonl")
    assert list(tune.folder.iterdir()) == []


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: execute(path, "PRAGMA user_version = 99"), "format version 99"),
        (lambda path: execute(path, "PRAGMA application_id = 0"), "another program's SQLite database"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: path.write_text("name,time\nconv,3\n"), "not a tuning log"),
        (lambda path: path.write_text(SAMPLE, encoding="utf-16"), "UTF-8"),
        (lambda path: path.write_text(SAMPLE.replace('"version":1', '"version":3,"new":0')), "format version 3"),
    ],
)
def test_a_newer_or_foreign_file_is_refused_untouched(tune, sample_db, small_model, spoil, cause):
    spoil(sample_db)
    before = sample_db.read_bytes()
    for command in (["db", "list"], ["db", "prune"], ["db", "import", FORMATS / "1.jsonl"], [small_model]):
        message = tune.refuses(*command)
        assert "tuning.db" in message
        assert cause in message
    assert sample_db.read_bytes() == before


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE.replace("\n", "\r\n"),
        "\ufeff" + SAMPLE,
        "\ufeff\r\n" + SAMPLE.replace("\n", "  \n\n"),
        SAMPLE.rstrip(),
        SAMPLE + SAMPLE,
        "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in LINES),
    ],
    ids=["crlf", "bom", "blank-lines", "no-last-newline", "joined", "reformatted"],
)
def test_an_export_as_people_save_it_reads_like_a_clean_one(tune, text):
    (tune.folder / "saved.jsonl").write_bytes(text.encode())
    assert export(tune, "saved.jsonl") == EXPORTED


def changed(**fields):
    return json.dumps({**json.loads(LINES[2]), **fields})


def selection_with(*rewrites):
    return json.dumps({**json.loads(LINES[4]), "choices": 0, "rewrites": rewrites})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("<<<<<<< HEAD", "merge conflict marker"),
        (LINES[2][:80], "not valid JSON"),
        ("[" * 100000 + "]" * 100000, "expected a JSON object"),
        (LINES[2].replace('"tool"', '"tool":"0","tool"'), 'repeated key "tool"'),
        (LINES[0].replace("1", "0"), "no format version 0"),
        ("[1]", "expected a JSON object"),
        (changed(colour="red"), 'unknown key "colour"'),
        (changed(kind="rumour"), 'unknown kind "rumour"'),
        (changed(relative_time="fast"), "'relative_time' needs a positive number"),
        (changed(target="0"), 'no earlier line describes the target "0"'),
        (changed(schedule={"form": "direct", "decisions": {"tile": 1.5}}), "'tile' needs a whole number"),
        (changed(schedule={"form": "direct"}), "'decisions' is missing"),
        (LINES[-1], "belongs to no selection"),
        (next(line for line in LINES if '"selection"' in line), "lacks 2 of its choices"),
        (changed(error=0.1), 'unknown key "error"'),
        (changed(sizes=[2**63]), "'sizes' needs a whole number"),
        (LINES[1].replace('"threads":1', '"threads":' + "[" * 100000 + "]" * 100000), "nested more than"),
        (selection_with({"name": "teleport", "site": "0", "choice": "on"}), 'unknown rewrite "teleport"'),
        (selection_with({"name": "layout", "site": "0", "choice": "off"}), 'layout has no choice "off"'),
        (selection_with(*({"name": "inline", "site": "0", "choice": c} for c in ("on", "off"))), "chosen twice"),
    ],
    ids=range(20),
)
def test_a_bad_line_is_named_and_nothing_is_imported(tune, line, cause):
    (tune.folder / "bad.jsonl").write_text("\n".join([*LINES[:3], line, *LINES[3:]]))
    message = tune.refuses("db", "import", FORMATS / "1.jsonl", "bad.jsonl")
    assert "bad.jsonl, line 4: " in message
    assert cause in message


def test_import_and_merge_are_idempotent(tune, sample_db):
    assert tune.json("db", "import", FORMATS / "1.jsonl", "--db", "all.db")["added"]["record_count"] == 2
    added = {"record_count": 10, "selection_count": 0, "trade_count": 0}
    assert tune.json("db", "merge", sample_db, "--db", "all.db")["added"] == added
    again = tune.json("db", "merge", sample_db, FORMATS / "1.jsonl", "all.db", "--db", "all.db")
    assert (again["added"]["record_count"], again["record_count"]) == (0, 12)
    assert tune.json("db", "prune", "--keep", 1, "--db", "all.db")["record_count"] <= 4
    assert export(tune, "all.db") == EXPORTED


def test_a_merge_onto_a_full_disk_adds_nothing(tune, sample_db):
    many = [changed(date=f"2026-01-01T00:00:00.{i:06}Z") for i in range(2000)]
    (tune.folder / "many.jsonl").write_text("\n".join([*LINES[:2], *many]))
    tune("db", "import", FORMATS / "1.jsonl")  # Migrates it.
    before = sample_db.read_bytes()
    limit = (len(before) + 8192,) * 2
    full = {"restore_signals": False, "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)}
    assert "check that the disk has room" in tune.refuses("db", "import", "many.jsonl", **full)
    assert sample_db.read_bytes() == before


def test_an_export_is_read_only_and_never_replaces_a_database(tune, sample_db, small_model):
    shutil.copy(FORMATS / "1.jsonl", tune.folder)
    assert "can only be read" in tune.refuses(small_model, "--db", "1.jsonl")
    assert "this is a database" in tune.refuses("db", "export", "-o", sample_db)


def test_a_log_serves_the_same_layers_however_they_arrive(tune, make_model):
    model = make_model(LAYERS.format(x="x", inner="conv"), WEIGHTS)
    tune.covers(model, "--trials", 12, "--threads", 1, "-o", "tuned.so")
    tune("db", "export", "-o", "log.jsonl")
    tune("db", "prune", "--keep", 1)
    for folder, db in (("a", "tuning.db"), ("b", "log.jsonl")):
        (tune.folder / folder).mkdir()
        tune("build", model, "--threads", 1, "--db", db, "--require-tuned", "-o", f"{folder}/tuned.so")
        assert (tune.folder / folder / "tuned.so").read_bytes() == (tune.folder / "tuned.so").read_bytes()

    def explain(path, threads=1):
        return tune.json("db", "explain", path, "--db", "log.jsonl", "--threads", threads)

    schedules = [task["schedule"] for task in explain(model)["tasks"]]
    retrained = dict(reversed(WEIGHTS.items()))  # The seeded values go to the other weight.
    other = explain(make_model(LAYERS.format(x="image", inner="h"), retrained, path="other.onnx", opset=13))
    assert [(task["coverage"], task["schedule"]) for task in other["tasks"]] == [("tuned", s) for s in schedules]
    assert {task["coverage"] for task in explain(model, threads=3)["tasks"]} == {"borrowed"}
    unrelated = explain(make_model("g (float[7] x) => (float[7] y) { y = Exp(x) }", path="unrelated.onnx"))
    assert [task["coverage"] for task in unrelated["tasks"]] == ["default"]


def test_an_illegal_schedule_in_a_log_is_not_compiled(tune, make_model):
    model = make_model(LAYERS.format(x="x", inner="conv"), WEIGHTS)
    tune(model, "--trials", 2)
    lines = [json.loads(line) for line in export(tune, "tuning.db").splitlines()]
    for line in lines:
        if "schedule" in line:
            line["schedule"]["decisions"] = dict.fromkeys(line["schedule"]["decisions"], -(2**40))
    (tune.folder / "edited.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert tune.json("db", "explain", model, "--db", "edited.jsonl")["tuned_task_count"] == 0
    tune("verify", model, "--db", "edited.jsonl")
    tune("db", "import", "edited.jsonl", "--db", "edited.db")
    assert tune.json(model, "--trials", 4, "--db", "edited.db")["failed_trials"] == 0
