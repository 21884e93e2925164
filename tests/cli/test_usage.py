"""The command line itself: help, mistakes, and models that must be refused."""

import re
import shlex

import pytest

COMMANDS = ["build", "run", "verify", "bench", "inspect", "regress", "target"]


def test_version_needs_no_environment(tune):
    assert re.fullmatch(r"tilewright \d+\.\d+\.\d+\n", tune("--version", env={}).stdout)


def test_main_help_covers_tuning_and_every_command(tune):
    text = tune("--help").stdout
    assert all(f"\n  {word} " in text for word in [*COMMANDS, "db", "worker", "--trials"])
    assert "Examples:" in text
    assert tune("help").stdout == text


@pytest.mark.parametrize("command", COMMANDS)
def test_examples_in_the_help_use_real_options(tune, command):
    options, examples = tune(command, "--help").stdout.split("Examples:\n")
    assert tune("help", command).stdout.startswith(options)
    for example in examples.splitlines():
        words = shlex.split(example)
        assert words[:2] == ["tune", command]
        assert all(re.search(rf" {word}\b", options) for word in words if word.startswith("-"))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_manual(tune, root, command):
    manual = (root / "docs/commands.md").read_text() + (root / "docs/nightly.md").read_text()
    options = re.findall(r"^  (--[a-z0-9-]+)", tune(command, "--help").stdout, re.MULTILINE)
    assert options
    assert [option for option in options if option not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "a model or a command is needed"),
        ("biuld model.onnx", "did you mean `tune build`?"),
        ("compile model.onnx", "'compile' is not a command or a file"),
        ("db lsit", "did you mean `tune db list`?"),
        ("db", "a command is needed"),
        ("missing.onnx", "missing.onnx"),
        ("build", "MODEL is required"),
        ("build model.onnx", "--output is required"),
        ("build model.onnx -o", "--output"),
        ("build model.onnx -o a.so --db --json", "--db: needs a value"),
        ("build model.onnx -o ''", "the value is empty"),
        ("build model.onnx -o nowhere/a.so", "nowhere"),
        ("build model.onnx --thread 2 -o a.so", "did you mean --threads?"),
        ("build model.onnx other.onnx -o a.so", "unexpected argument 'other.onnx'"),
        ("model.onnx --trails=5", "did you mean --trials?"),
        ("--trials many model.onnx", "--trials: 'many' is not a whole number"),
        ("model.onnx --strategy lucky", "'lucky' is not one of guided, random"),
        ("bench model.onnx --threads 0", "--threads: '0' is not a whole number from 1"),
        ("bench model.onnx --threads 99999999999999999999", "--threads"),
        ("bench model.onnx --duration soon", "'soon' is not a duration"),
        ("bench model.onnx --duration 1h30", "'1h30' is not a duration"),
        ("bench model.onnx --duration 0s", "more than zero"),
        ("verify model.onnx --rtol nan", "--rtol: 'nan' is not a number"),
        ("verify model.onnx --test-data nowhere", "nowhere: there is no such folder"),
        ("verify model.onnx --test-data .", "holds no expected outputs"),
        ("run model.onnx --outputs out.npz", "--inputs is required"),
        ("inspect model.onnx --json --target pentium", "'pentium' is neither a preset nor a file"),
        ("inspect model.onnx --input-shapes z:1x3", "'z'"),
        ("inspect model.onnx --dim batches=1", "batches"),
    ],
)
def test_a_mistake_is_explained(tune, small_model, arguments, said):
    assert said in tune.refuses(*shlex.split(arguments))


@pytest.mark.parametrize(("name", "said"), [("lfs_pointer", "Git LFS pointer"), ("unknown_ops", "WarpFeatures")])
@pytest.mark.parametrize("command", ["-o a.so", "build -o a.so", "run --outputs a.npz", "inspect", "verify", "bench"])
def test_every_command_refuses_a_broken_model(tune, root, command, name, said):
    assert said in tune.refuses(*command.split(), root / "tests/frontend/bad" / name / "model.onnx")
