"""Every feature, through each interface, at several sizes, beside a peer or the machine's limit.

    python scripts/benchmarks/survey.py [PATTERN]

It prints a Markdown table of the cases that match PATTERN. Each runs on all cores, on generated
data that nothing was tuned to. Memory is what a call adds at its peak or, for a command, the peak
of its largest process. It needs Linux.
"""

import ctypes
import gc
import re
import sys
import tempfile
from pathlib import Path

from survey_cases import Peak, all_cases
from workloads import best_seconds


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(ours, peer):
    """Our seconds and peak bytes, and the peer's seconds."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # The peak is then counted afresh.
    before = resident_bytes("VmRSS")
    seconds, result = best_seconds(ours, within=1, at_most=2)
    peak = result if isinstance(result, Peak) else resident_bytes("VmHWM") - before
    return seconds, peak, best_seconds(peer, within=1, at_most=2)[0]


def main(pattern):
    print("| Feature | Input | Seconds | MB | Beside | Its seconds | Ours ÷ its |")
    print("|---|---|---|---|---|---|---|")
    for name, size, peer, prepare in all_cases():
        if re.search(pattern, f"{name} | {size}"):
            with tempfile.TemporaryDirectory() as folder:
                ours, peak, theirs = measure(*prepare(Path(folder)))
            figures = (
                f"{ours:.2g} | {peak / 1e6:,.0f} | {peer} | {theirs:.2g} | {ours / theirs:.2f}"
            )
            print(f"| {name} | {size} | {figures} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "")
