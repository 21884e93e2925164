"""The newest ONNX's own tests of single operators, through `tune run`."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import onnx
import pytest
from newest_onnx import node_tests
from onnx import numpy_helper

SUITE = node_tests()
CASES = sorted(case.name for case in SUITE.iterdir())
LINES = Path(__file__).with_name("expected_failures.txt").read_text().splitlines()
EXPECTED_FAILURES = [line.split(maxsplit=2) for line in LINES if not line.startswith("#")]


def verdict_on(case):
    return next((rest for pattern, *rest in EXPECTED_FAILURES if fnmatchcase(case, pattern)), ("passes", ""))


def cases_with(verdict):
    return [case for case in CASES if verdict_on(case)[0] == verdict]


def value_of(message):
    """An array, a list for a sequence, and None for an empty optional."""
    if isinstance(message, onnx.SequenceProto):
        return [value_of(item) for item in (*message.tensor_values, *message.sequence_values)]
    if isinstance(message, onnx.OptionalProto):
        held = [value_of(value) for field, value in message.ListFields() if field.name.endswith("_value")]
        return held[0] if held else None
    return numpy_helper.to_array(message)


def read_values(folder, role, declared):
    kinds = {"sequence_type": onnx.SequenceProto, "optional_type": onnx.OptionalProto}
    assert len(list(folder.glob(f"{role}_*.pb"))) == len(declared)
    for position, value in enumerate(declared):
        kind = kinds.get(value.type.WhichOneof("value"), onnx.TensorProto)
        yield value_of(kind.FromString((folder / f"{role}_{position}.pb").read_bytes()))


def assert_matches(actual, expected, rtol, atol):
    assert type(actual) is type(expected)
    if not isinstance(expected, np.ndarray):
        for pair in zip(actual or [], expected or [], strict=True):
            assert_matches(*pair, rtol, atol)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biuO":
        np.testing.assert_array_equal(actual, expected)
        return
    # The expected values were rounded to 16 bits after every step, and ours only at the end.
    rtol = max(rtol, {"float16": 2**-8, "bfloat16": 2**-6}.get(expected.dtype.name, 0))
    expected = expected.astype(np.float64)
    if atol > 0:  # Where terms cancel, the error follows the size of the terms.
        atol = max(atol, 1e-6 * np.abs(expected[np.abs(expected) < 1e6]).max(initial=0))
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=rtol, atol=atol)


class Case:
    def __init__(self, name):
        self.model = SUITE / name / "model.onnx"
        self.data = SUITE / name / "test_data_set_0"
        self.tolerance = json.loads((SUITE / name / "tolerance.json").read_text())
        self.graph = onnx.load(self.model).graph

    def run(self, tune):
        tune("run", self.model, "--inputs", self.data, "--outputs", "ours")
        return list(read_values(tune.folder / "ours", "output", self.graph.output))

    def expected(self):
        return list(read_values(self.data, "output", self.graph.output))


@pytest.mark.parametrize("name", cases_with("passes"))
def test_node(name, tune):
    case = Case(name)
    assert_matches(case.run(tune), case.expected(), **case.tolerance)


@pytest.mark.parametrize("name", cases_with("refused"))
def test_refusal(name, tune):
    case = Case(name)
    assert verdict_on(name)[1] in tune.refuses("run", case.model, "--inputs", case.data, "--outputs", "ours")


@pytest.mark.parametrize("name", cases_with("faulty"))
def test_faulty_case_agrees_with_onnxruntime(name, tune, run_onnxruntime):
    case = Case(name)
    values = read_values(case.data, "input", case.graph.input)
    inputs = {declared.name: value for declared, value in zip(case.graph.input, values, strict=True)}
    theirs = list(run_onnxruntime(case.model, inputs).values())
    assert_matches(case.run(tune), theirs, **case.tolerance)
    with pytest.raises(AssertionError):
        assert_matches(theirs, case.expected(), **case.tolerance)


@pytest.mark.parametrize("name", cases_with("random"))
def test_random_case_has_the_right_types(name, tune):
    case = Case(name)
    for actual, expected in zip(case.run(tune), case.expected(), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)


def test_expected_failures_name_real_cases_and_are_under_three_percent():
    for pattern, verdict, _ in EXPECTED_FAILURES:
        assert any(fnmatchcase(case, pattern) for case in cases_with(verdict)), pattern
        assert verdict in ("refused", "faulty", "random")
    assert len(cases_with("passes")) >= 0.97 * len(CASES)
