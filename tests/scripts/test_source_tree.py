import re
from collections import defaultdict

FOLDERS = ["src", "schedules", "cost_model", "measure", "database", "builder", "search", "cli"]


def test_no_two_types_share_a_name(root):
    """The linker silently merges the inline members of such types, and the program then crashes far from the cause."""
    files = defaultdict(list)
    for path in (path for folder in FOLDERS for path in (root / folder).rglob("*") if path.suffix in (".h", ".cpp")):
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
        if path.name.startswith("test_"):
            continue  # conftest.py runs first.
        text = path.read_text()
        for peer, switch in switches.items():
            if found := re.search(rf"^ *(import|from) {peer}\b", text, re.MULTILINE):
                importers.append(path.name)
                assert switch in text[: found.start()], path
    assert {"conftest.py", "engine.py", "make.py"} <= set(importers)
