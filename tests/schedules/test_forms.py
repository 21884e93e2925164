"""The table of forms is all that the rest of the compiler knows of them."""

import re

import pytest

NOT_SOURCE = {"benchmarks", "build", "examples", "tests"}
CPU_SCHEDULES = re.compile(r"schedules/(?!accelerator)")
COMMENT = re.compile(r"//.*")


@pytest.fixture
def sources(root):
    folders = [path for path in root.glob("[a-z]*/") if path.name not in NOT_SOURCE]
    paths = [path for folder in folders for path in folder.rglob("*") if path.suffix in (".h", ".cpp")]
    return {path.relative_to(root).as_posix(): COMMENT.sub("", path.read_text()) for path in paths}


def names(form, path, code):
    """Outside the CPU's schedules, a word such as "paired" has other uses, so only the form's spellings count."""
    if CPU_SCHEDULES.match(path):
        return form in (word.lower() for word in re.findall(r"[A-Za-z][a-z]*", code))
    return re.search(rf'"{form}["\.]|\b{form}_form\b|forms/{form}\b', code) is not None


def test_only_its_own_files_and_the_table_name_a_form(sources):
    table = sources.pop("schedules/forms/forms.h")
    forms = re.findall(r"^Form (\w+)_form\(\);", table, re.MULTILINE)
    assert len(forms) >= 3
    for form in forms:
        naming = {path for path, code in sources.items() if names(form, path, code)}
        own = {path for path in naming if re.match(rf"schedules/forms/{form}[./]", path)}
        assert own
        assert naming == own


def test_a_decision_is_declared_once(sources):
    code = "\n".join(code for path, code in sources.items() if CPU_SCHEDULES.match(path))
    # Features and loop axes have names of their own, some of which are spelt alike.
    code = re.sub(r'axis\("\w+"', "", code.replace(sources["schedules/space/features.cpp"], ""))
    decisions = re.findall(r'Decision [\w:]+\{\s*(?:\.name = )?("[^"]+")', code)
    assert {'"tile.rows"', '"producer.rows"', '"winograd.tile"'} <= set(decisions)
    assert [name for name in decisions if code.count(name) != 1] == []
