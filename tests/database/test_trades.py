"""Trades in a log: what the database keeps of them, and what the text form refuses."""

import json
from pathlib import Path

import numpy as np
import pytest

LINES = [json.loads(line) for line in (Path(__file__).parent / "formats/2.jsonl").read_text().splitlines()]
HEAD, (TRADE, NARROW, PLAIN) = [LINES[0], LINES[2]], LINES[-3:]


def write_log(tune, name, *lines):
    (tune.folder / name).write_text("\n".join(map(json.dumps, [*HEAD, *lines])))


def exported(tune):
    return [json.loads(line) for line in tune("db", "export").stdout.splitlines()]


def test_every_float_of_the_statistics_comes_back(tune):
    numbers = np.random.default_rng(3).integers(0, 2**32, 50_000, dtype=np.uint32).view(np.float32)
    # The shortest digits of the first round to another float by way of a double.
    hard = np.array([0x15AE43FD, 0x80000000, 1, 0x7F7FFFFF], np.uint32).view(np.float32)
    numbers = np.concatenate([hard, numbers[np.isfinite(numbers)]])
    write_log(tune, "in.jsonl", TRADE, {**NARROW, "means": numbers.tolist(), "peaks": [float(np.float32(0.3))]}, PLAIN)
    tune("db", "import", "in.jsonl")
    layer = exported(tune)[-2]
    assert np.array(layer["means"], np.float32).tobytes() == numbers.tobytes()
    assert layer["peaks"] == [0.3]


def test_a_later_trade_replaces_only_that_of_its_own_weights_and_budget(tune):
    first = {**TRADE, "layers": 0}
    later = {**first, "date": "2027-01-01T00:00:00.000000Z", "error": 0.005}
    others = [{**first, "weights": "0"}, {**first, "max_error": 0.1}, {**first, "command": "./other"}]
    write_log(tune, "in.jsonl", later, first, *others)
    assert [tune.json("db", "import", "in.jsonl")["added"]["trade_count"] for _ in range(2)] == [5, 0]
    assert tune.json("db", "merge", "tuning.db", "--db", "copy.db")["trade_count"] == 5
    assert [trade["error"]["measured"] for trade in tune.json("db", "list")["trades"]] == [0.005, *[-0.002] * 3]
    assert "0.1 (command ./score 'a b')" in tune("db", "list").stdout

    before = exported(tune)
    assert len(before) == len(HEAD) + 4
    assert all(line in before for line in (*HEAD, later, *others))
    assert tune.json("db", "prune")["removed"]["trade_count"] == 1
    assert exported(tune) == before


@pytest.mark.parametrize(
    ("lines", "place", "cause"),
    [
        ([TRADE, {**NARROW, "arithmetic": "int3"}, PLAIN], 4, 'no arithmetic "int3"\nfix: update Tilewright'),
        ([TRADE, {**NARROW, "means": [None]}, PLAIN], 4, "'means' needs a number"),
        ([TRADE, NARROW], 3, "this trade lacks 1 of its layers"),
        ([TRADE, NARROW, PLAIN, PLAIN], 6, "this layer belongs to no trade"),
        ([TRADE, LINES[-4]], 4, "this choice belongs to no selection"),
        ([{**TRADE, "metric": "taste"}], 3, 'unknown metric "taste"'),
        ([{**TRADE, "metric": "top1"}], 3, 'unknown key "command"'),
        ([{**TRADE, "max_error": -1}], 3, "'max_error' is negative"),
        ([{**TRADE, "error": "nan"}], 3, "'error' needs a number"),
    ],
    ids=range(9),
)
def test_a_bad_trade_is_named_and_nothing_is_imported(tune, lines, place, cause):
    write_log(tune, "bad.jsonl", *lines)
    message = tune.refuses("db", "import", "bad.jsonl")
    assert f"bad.jsonl, line {place}: " in message
    assert cause in message
