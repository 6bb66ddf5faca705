"""`python -m benchmarks [NAME...]` runs each bench_NAME.py, or all, and prints one table.

A benchmark's `rows()` yields a measure.Row for each comparison.
"""

import sys
from importlib import import_module
from pathlib import Path

every = sorted(path.stem[len("bench_") :] for path in Path(__file__).parent.glob("bench_*.py"))
missed = False
print("| Work | Ours | Beside | Target | Met |\n|---|---|---|---|---|")
for name in sys.argv[1:] or every:
    for row in import_module(f"benchmarks.bench_{name}").rows():
        print("|", " | ".join([*row[:4], "yes" if row.met else "NO"]), "|", flush=True)
        missed |= not row.met
sys.exit(missed)
