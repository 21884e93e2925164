"""ONNX's own tests of single operators, from the `onnx` package, through `tune run`."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

SUITE = Path(onnx.__file__).parent / "backend/test/data/node"


def has_only_tensors(case):
    graph = onnx.load(case / "model.onnx").graph
    return all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output))


def read_expected_failures():
    lines = Path(__file__).with_name("expected_failures.txt").read_text().splitlines()
    return dict(line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))


CASES = sorted(case.name for case in SUITE.iterdir() if has_only_tensors(case))
EXPECTED_FAILURES = read_expected_failures()


def reasons_to_fail(case):
    return [reason for pattern, reason in EXPECTED_FAILURES.items() if fnmatchcase(case, pattern)]


def read_outputs(folder):
    count = len(list(folder.glob("output_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"output_{position}.pb")) for position in range(count)]


def assert_matches(actual, expected, rtol=1e-3, atol=1e-7):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biuO":
        np.testing.assert_array_equal(actual, expected)
        return
    # The expected values were rounded to 16 bits after every step, and ours only at the end.
    rtol = max(rtol, {"float16": 2**-8, "bfloat16": 2**-6}.get(expected.dtype.name, 0))
    # Where terms cancel, the error follows the size of the terms.
    expected = expected.astype(np.float64)
    atol = max(atol, 1e-6 * np.abs(expected[np.abs(expected) < 1e6]).max(initial=0))
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=rtol, atol=atol)


def expected_to_fail(reason):
    return pytest.mark.xfail(reason=reason, strict="random numbers" not in reason)  # A few draws can match by chance.


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=list(map(expected_to_fail, reasons_to_fail(case)))) for case in CASES]
)
def test_node(case, tune, tmp_path):
    limits = SUITE / case / "data.json"
    tolerance = json.loads(limits.read_text()) if limits.exists() else {}
    for data in sorted((SUITE / case).glob("test_data_set_*")):
        tune("run", SUITE / case / "model.onnx", "--inputs", data, "--outputs", data.name)
        for actual, expected in zip(read_outputs(tmp_path / data.name), read_outputs(data), strict=True):
            assert_matches(actual, expected, **tolerance)


def test_expected_failures_name_real_cases_and_are_under_five_percent():
    for pattern in EXPECTED_FAILURES:
        assert any(fnmatchcase(case, pattern) for case in CASES), pattern
    assert sum(bool(reasons_to_fail(case)) for case in CASES) <= 0.05 * len(CASES)
