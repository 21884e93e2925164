import json
import re
import shlex
import subprocess
from collections import defaultdict

LIBRARIES = [
    "include",
    "src",
    "schedules",
    "cost_model",
    "measure",
    "database",
    "search",
    "compiler",
    "regress",
    "report",
    "integrations",
]


def sources(root, folders=(*LIBRARIES, "cli")):
    return [path for folder in folders for path in (root / folder).rglob("*") if path.suffix in (".h", ".cpp")]


def files_matching(root, paths, pattern):
    return {str(path.relative_to(root)) for path in paths if re.search(pattern, path.read_text())}


def test_only_the_command_line_names_its_flags(root):
    help_texts = "".join(path.read_text() for path in sources(root, ["cli"]))
    flags = set(re.findall(r'"(?:-o,)?(--[a-z-]+)"', help_texts))
    # These are also flags of programs that the library runs or recommends.
    flags -= {"--output", "--outputs", "--threads", "--inputs", "--driver"}
    pattern = rf"(?<![\w-])({'|'.join(flags)})(?![\w-])|with --inputs|`tune [a-zA-Z]"
    assert "cli/wording.cpp" in files_matching(root, sources(root), pattern)
    assert files_matching(root, sources(root, LIBRARIES), pattern) == set()


def test_only_the_accelerator_s_folders_ask_for_one(root):
    asking = files_matching(
        root, sources(root), r"is_accelerator|hardware_of\(|as_accelerator|kAcceleratorBackend|\bOffload\b"
    )
    assert {path for path in asking if "/accelerator/" not in path} == {"compiler/backends.cpp"}


def test_a_header_of_a_library_that_is_not_linked_cannot_be_included(root):
    commands = json.loads((root / "build/compile_commands.json").read_text())

    def can_include(source, header):
        (entry,) = (entry for entry in commands if entry["file"] == str(root / source))
        words = shlex.split(entry["command"])
        command = [*words[: words.index("-o")], "-xc++", "-MM", "-"]
        result = subprocess.run(
            command, input=f'#include "{header}"', cwd=entry["directory"], capture_output=True, text=True
        )
        assert result.returncode == 0 or f"{header}: No such file" in result.stderr, result.stderr
        return result.returncode == 0

    assert can_include("database/log.cpp", "graph/workload.h")
    assert not can_include("database/log.cpp", "schedules/space/space.h")
    assert can_include("compiler/model.cpp", "schedules/space/space.h")
    assert not can_include("search/tuner.cpp", "schedules/accelerator/layer_space.h")
    assert not can_include("regress/night.cpp", "cli/output.h")
    assert files_matching(root, sources(root), r'#include "\.\.') == set()


def test_no_two_types_share_a_name(root):
    """The linker silently merges the inline members of such types, and the program then crashes far from the cause."""
    files = defaultdict(list)
    for path in sources(root):
        namespaces = []
        for line in path.read_text().splitlines():
            if opened := re.match(r"namespace ?([\w:]*) \{", line):
                namespaces.append(opened[1])
            elif line.startswith("}  // namespace"):
                namespaces.pop()
            elif (defined := re.match(r"(?:struct|class|enum class) (\w+) .*\{", line)) and all(namespaces):
                files["::".join([*namespaces, defined[1]])].append(str(path.relative_to(root)))
    assert files["tilewright::Target"] == ["src/target/target.h"]
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


def test_peers_are_imported_with_their_usage_reports_off(root):
    switches = {"onnxruntime": 'environ["ORT_DISABLE_TELEMETRY"] = "1"', "openvino": '["openvino_telemetry"] = None'}
    importers = []
    for path in (path for top in ("benchmarks", "examples", "python", "tests") for path in (root / top).rglob("*.py")):
        if path.name.startswith("test_") or (path.name == "conftest.py" and path.parent.name != "tests"):
            continue  # tests/conftest.py runs first.
        text = path.read_text()
        for peer, switch in switches.items():
            if found := re.search(rf"^ *(import|from) {peer}\b", text, re.MULTILINE):
                importers.append(path.name)
                assert switch in text[: found.start()], path
    assert {"conftest.py", "engine.py", "make.py"} <= set(importers)
