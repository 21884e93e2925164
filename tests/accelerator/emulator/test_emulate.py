"""`tune emulate`, on program files that are written here from the manual's description."""

import json
import struct

import numpy as np
import pytest

ONE = 0x3F800000 << 32
NONE = 0xFFFFFFFF


def block(address):
    return 16 << 48 | 16 << 32 | address


PRODUCT = [
    (0, ONE | 1 << 16 | 4, 1 << 48),
    (0, ONE | 16 << 16 | 1 << 8 | 1, 16),
    (0, 2, ONE | 16),
    (100, 0, 0),
    (2, 256, block(8192)),
    (2, 512, block(0)),
    (6, block(8192), block(1 << 31)),
    (4, block(0), NONE),
    (3, 768, block(1 << 31)),
]
WEIGHTS = np.random.default_rng(1).integers(-3, 4, (16, 16), dtype=np.int8)

TILINGS = """kind,C,K,P,Q,R,stride,tC,tK,tP,tQ,tR,tS,order_outer_to_inner,cycles
matmul,16,16,16,1,1,1,16,16,16,1,1,1,QPKSRC,1860
conv,32,32,8,8,3,1,32,32,8,8,3,3,QPKSRC,9000
conv,32,32,8,8,3,1,16,16,2,1,3,3,KSRCPQ,90000
"""


@pytest.fixture
def write_program(tmp_path):
    def write(program=PRODUCT, **changes):
        header = {
            "format": "tilewright-program",
            "version": 1,
            "hardware": {"preset": "gemmini16"},
            "arena_bytes": 1024,
            "tensors": [{"name": name, "address": 256 * (i + 1), "bytes": 256} for i, name in enumerate("bac")],
            "data": [{"address": 256, "bytes": 256}],
            "instructions": len(program),
            **changes,
        }
        code = b"".join(struct.pack("<BQQ", *instruction) for instruction in program)
        (tmp_path / "p.twp").write_bytes(json.dumps(header).encode() + b"\n" + WEIGHTS.tobytes() + code)
        return "p.twp"

    return write


def test_a_program_gives_values_cycles_and_a_trace(tune, tmp_path, write_program):
    a = np.random.default_rng(2).integers(-20, 20, (16, 16), dtype=np.int8)
    np.savez(tmp_path / "in.npz", a=a)
    result = tune.json("emulate", write_program(), "--inputs", "in.npz", "--outputs", "out.npz", "--trace", "t.json")
    assert (result["cycles"], result["timing_status"]) == (1506, "fitted to RTL data")
    assert result["tensors"][2] == {"name": "c", "bytes_read": 0, "bytes_written": 256}
    outputs = np.load(tmp_path / "out.npz")
    assert list(outputs) == ["c"]
    np.testing.assert_array_equal(outputs["c"].reshape(16, 16), (a.astype(int) @ WEIGHTS).clip(-128, 127))
    events = [event for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["args"]["complete_cycle"] for event in events] == [299, 351, 411, 506]
    assert "1506 emulated cycles" in tune("emulate", "p.twp", "--timing-only").stdout

    np.savez(tmp_path / "in.npz", a=a.astype(np.int32))
    assert "'a' has 1024 bytes, but the program needs 256" in tune.refuses("emulate", "p.twp", "--inputs", "in.npz")


def test_tensors_that_overlap_are_both_written(tune, tmp_path, write_program):
    tensors = [{"name": name, "address": 768, "bytes": 256} for name in ("c", "alias")]
    tune("emulate", write_program(tensors=tensors), "--outputs", "out.npz")
    assert list(np.load(tmp_path / "out.npz")) == ["c", "alias"]


def test_the_listing_covers_illegal_instructions_too(tune, write_program):
    assert tune.json("emulate", write_program([*PRODUCT, (9, 1, 2)]), "--disassemble")["listing"] == [
        "config_ex a_stride=1 c_stride=1",
        "config_ld0 stride=16 block_stride=16 scale=1",
        "config_st stride=16 scale=1",
        "tile",
        "mvin0 0x100 -> spad[8192] 16x16",
        "mvin0 0x200 -> spad[0] 16x16",
        "preload spad[8192] 16x16 -> acc[0] 16x16",
        "compute_new spad[0] 16x16",
        "mvout acc[0] 16x16 -> 0x300",
        "unknown funct=9 rs1=0x1 rs2=0x2",
    ]


def test_export_takes_only_what_gemmini_can_run(tune, tmp_path, write_program):
    tune("emulate", write_program(), "--export-c", "net.c", "--name", "net")
    assert "gemmini_extended_mvin(arena + 0x100, 0x2000u, 16, 16);" in (tmp_path / "net.c").read_text()
    assert "not a C identifier" in tune.refuses("emulate", "p.twp", "--export-c", "x.c", "--name", "a-b")
    write_program([*PRODUCT, (65, 256, 0)], hardware={"preset": "edge16"})
    assert "instruction 9 (x_lut 0x100) is an extension" in tune.refuses("emulate", "p.twp", "--export-c", "x.c")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"program": [*PRODUCT, (2, 768, block(0))]}, "instruction 9: missing FENCE"),
        ({"format": "other"}, "not an accelerator program"),
        ({"version": 2}, "upgrade"),
        ({"instructions": 10}, "cut short"),
        ({"instructions": 8}, "17 bytes follow"),
        ({"arena_bytes": 1000}, "tensor 'c' ends at byte 1024"),
        ({"arena_bytes": -1}, "'arena_bytes' must be"),
        ({"data": [7]}, "lacks 'bytes'"),
    ],
)
def test_bad_programs_are_refused(tune, write_program, changes, said):
    assert said in tune.refuses("emulate", write_program(**changes))


def test_options_that_would_be_ignored_are_refused(tune):
    assert "either a PROGRAM or --replay" in tune.refuses("emulate")
    assert "--timing-only cannot be combined" in tune.refuses("emulate", "p", "--timing-only", "--outputs", "o.npz")


def test_a_hardware_file_changes_a_preset(tune, tmp_path, write_program):
    (tmp_path / "hw.json").write_text('\ufeff// Slower to start.\r\n{"launch": 2e3}')
    result = tune.json("emulate", write_program(), "--target", "hw.json")
    assert (result["cycles"], result["timing_status"]) == (2506, "extrapolated")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"scratchpad": 64}', "unknown key 'scratchpad'"),
        ('{"dim": 12}', "'dim' is 12, but must be a power of two"),
        ('{"dim": "16"}', "'dim' must be a whole number"),
        ('{"dim": 256}', "'accumulator_kib' is 64"),
        ('{"banks": 3}', "'banks' is 3"),
        ('{"bus_bytes": 128}', "'bus_bytes' is 128"),
        ('{"preset": "edge16", "element": "float32"}', "'extensions' is true"),
        ('{"preset": "tpu"}', "choose from gemmini16"),
        ('{"dim": 8, "dim": 16}', "appears twice"),
        ('{\n"dim": 8,\n}', "line 3"),
        ("[]", "a JSON object"),
        pytest.param('{"dim": ' + "[" * 30000 + "]" * 30000 + "}", "nested more than", id="deep"),
    ],
)
def test_bad_hardware_is_refused(tune, tmp_path, write_program, text, said):
    (tmp_path / "hw.json").write_text(text)
    message = tune.refuses("emulate", write_program(), "--target", "hw.json")
    assert "hw.json" in message
    assert said in message


@pytest.fixture
def replay(tune, tmp_path):
    def run(text, how=tune.json):
        (tmp_path / "t.csv").write_text(text)
        return how("emulate", "--replay", "t.csv")

    return run


def test_replay_predicts_and_scores_each_row(replay):
    result = replay(TILINGS)
    assert result["cycles"][0] == 1506
    errors = np.abs(np.array(result["cycles"]) / [1860, 9000, 90000] - 1)
    assert result["median_error"] == pytest.approx(np.median(errors))
    assert result["share_within_25_percent"] == pytest.approx(np.mean(errors <= 0.25))
    assert (result["pair_count"], result["ordered_pair_count"]) == (1, 1)

    unmeasured = replay("\n".join(line.rsplit(",", 1)[0] for line in TILINGS.splitlines()))
    assert unmeasured["cycles"] == result["cycles"]
    assert "median_error" not in unmeasured


def test_replay_charges_the_host_for_the_tiles_that_the_library_tries(replay):
    header = "kind,C,K,P,Q,R,stride,tC,tK,tP,tQ,tR,tS,order_outer_to_inner,source\n"
    row = "conv,16,16,23,23,1,1,16,16,23,22,1,1,QPKSRC,"
    given, chosen = replay(f"{header}{row}searched\n{row}vendor\n")["cycles"]
    # 23 rows pass half of the accumulator, 22 do not, and then 23 are tried once more.
    assert chosen - given == 3 * 300


def test_replay_reads_tables_as_spreadsheets_save_them(replay):
    lines = ['"' + line.replace(",", '"; "') + '"' for line in TILINGS.upper().splitlines()]
    assert replay("\ufeffRuns\r\n" + "\r\n;;\r\n# Next\r\n".join(lines)) == replay(TILINGS)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (",tK,", ",tk2,", "t.csv:1: the column 'tK' is missing"),
        ("matmul,16", "matmul,0", "t.csv:2: 'C' is '0'"),
        ("matmul", "pool", "t.csv:2: 'kind' is 'pool'"),
        ("matmul", "#REF!", "t.csv:2: 'kind' is '#REF!'"),
        ("KSRCPQ", "KSRCPP", "t.csv:4: 'order_outer_to_inner'"),
        ("1860", "1.860", "separators between thousands"),
        ("1860", "1,860", "16 cells"),
        ("32,32,8,8,3,1,16", "9999,9999,4000,4000,3,1,16", "t.csv:4: the tiling takes up to"),
    ],
)
def test_bad_tables_are_refused(tune, replay, old, new, said):
    assert said in replay(TILINGS.replace(old, new), tune.refuses)
