"""Every feature, through each interface, at several sizes, beside a peer or the machine's limit.

    python scripts/benchmarks/survey.py [PATTERN]

It prints a Markdown table of the cases whose section or feature matches PATTERN. Each runs on all
cores, on generated data that nothing was tuned to. Memory is what a call adds at its peak or, for a
command, the peak of its largest process. It needs Linux.
"""

import contextlib
import ctypes
import gc
import re
import sys
import tempfile
from pathlib import Path

from survey_cases import SECTIONS, Peak
from workloads import best_seconds

HEADING = "| Feature | Input | Seconds | MB | Beside | Ours ÷ its |\n|---|---|---|---|---|---|"


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(prepare, size):
    """Our seconds, our peak in MB, and our time over the peer's."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        ours, peer = prepare(size)
        seconds, _ = best_seconds(ours, within=0.3, at_most=20)  # It also loads the kernels.
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # The peak is then counted afresh.
        before = resident_bytes("VmRSS")
        again, result = best_seconds(ours, at_most=1)
        peak = result if isinstance(result, Peak) else resident_bytes("VmHWM") - before
        theirs, _ = best_seconds(peer, within=2, at_most=max(2, min(20, int(0.3 / seconds))))
    return min(seconds, again), peak / 1e6, min(seconds, again) / theirs


def two_digits(value):
    return f"{value:.2g}" if 1e-4 <= value < 10 else f"{value:,.0f}" if value >= 10 else "0"


def row(case):
    seconds, peaks, ratios = zip(*(measure(case.prepare, size) for size in case.sizes), strict=True)
    cells = [
        case.feature,
        f"{' / '.join(f'{size:,}' for size in case.sizes)} {case.unit}",
        " / ".join(map(two_digits, seconds)),
        " / ".join(f"{peak:,.0f}" for peak in peaks),
        case.peer,
        " / ".join(map(two_digits, ratios)),
    ]
    return f"| {' | '.join(cells)} |"


def main(pattern):
    for section, cases in SECTIONS.items():
        if chosen := [case for case in cases() if re.search(pattern, f"{section} {case.feature}")]:
            print(f"\n### {section}\n\n{HEADING}")
            for case in chosen:
                print(row(case), flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "")
