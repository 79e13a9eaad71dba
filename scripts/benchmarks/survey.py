"""Every feature, through each interface, at several sizes, beside a peer or the machine's limit.

    python scripts/benchmarks/survey.py [PATTERN] [--output survey.md]

It prints a Markdown table of the cases whose section or feature matches PATTERN, and writes it to
the output. Each runs on all cores, on generated data that nothing was tuned to. Memory is what a
call adds at its peak or, for a command, the peak of its largest process. It needs Linux.
"""

import argparse
import contextlib
import ctypes
import gc
import re
import tempfile
from pathlib import Path

import survey_cases
import survey_kinds
import survey_structures
from survey_cases import Peak
from workloads import best_seconds, use_own_blas_kernel

SECTIONS = survey_cases.SECTIONS | survey_kinds.SECTIONS | survey_structures.SECTIONS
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


def lines(pattern):
    for section, cases in SECTIONS.items():
        if chosen := [case for case in cases() if re.search(pattern, f"{section} {case.feature}")]:
            yield f"\n## {section}\n\n{HEADING}"
            yield from map(row, chosen)


if __name__ == "__main__":
    use_own_blas_kernel()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--output", type=Path, default=Path("survey.md"))
    options = parser.parse_args()
    with options.output.open("w", encoding="utf-8") as output:
        print(f"# Survey\n\n`python scripts/benchmarks/survey.py {options.pattern}`", file=output)
        for line in lines(options.pattern):
            print(line, flush=True)
            print(line, file=output, flush=True)
