"""audit.py WHEEL fails unless the wheel runs on every system that its name promises, and is small enough."""

import logging
import sys
from pathlib import Path

from auditwheel.wheel_abi import analyze_wheel_abi

MOST_BYTES = 130_000_000


def main(wheel: Path) -> None:
    logging.disable(logging.WARNING)  # It would warn of each file for Arm.
    report = analyze_wheel_abi(None, None, wheel, frozenset(), disable_isa_ext_check=False, allow_graft=False)
    promised = report.policies.get_policy_by_name(wheel.stem.rpartition("-")[2])
    if report.overall_policy < promised:
        raise SystemExit(f"error: {wheel} is only {report.overall_policy.name}\nfix: see `auditwheel show` of it")
    if (size := wheel.stat().st_size) > MOST_BYTES:
        raise SystemExit(f"error: {wheel} has {size} bytes\nfix: bring it under {MOST_BYTES}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
