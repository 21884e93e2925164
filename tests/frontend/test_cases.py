"""Small models that compilers tend to refuse or get wrong. One library must pass all of a model's data sets."""

from pathlib import Path

import pytest

CASES = sorted((Path(__file__).parent / "cases").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, tune):
    tune("build", case / "model.onnx", "-o", "model.so", timeout=120)
    tune("verify", "model.so", "--test-data", case)
