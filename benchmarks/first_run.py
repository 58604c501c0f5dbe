"""The wait for a comparison on the diabetes data: with empty caches, later, and for its report.

    python -m benchmarks.first_run
    python -m benchmarks.first_run --against OTHER/src   # and the ratio to another source tree

Each figure comes from a new process on one core. Python's own bytecode is cached throughout.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

STAGES = ["First `compare`, empty caches", "`compare` in a later process", "`to_html`"]
SCRIPT = """
import json, os, sys, time

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
clock = getattr(time, sys.argv[1])
start = clock()
import bayestwin as bt
from sklearn.datasets import load_diabetes

X, y = load_diabetes(return_X_y=True, scaled=False, as_frame=True)
result = bt.compare(bt.BayesianLinearRegression(), X, y, seed=1)
assert result.verdict == "pass"
str(result)
compared = clock()
if len(sys.argv) > 2:
    result.to_html(sys.argv[2])
print(json.dumps([compared - start, clock() - compared]))
"""


def measure(source, clock):
    """Return the seconds of each stage. ``compare`` includes imports, and printing its result."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "PYTHONPATH": str(source.resolve()),
            "PYTENSOR_FLAGS": f'base_compiledir="{Path(folder).as_posix()}/pytensor"',
            "NUMBA_CACHE_DIR": f"{folder}/numba",
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }

        def run(*report):
            command = [sys.executable, "-c", SCRIPT, clock, *report]
            return json.loads(subprocess.check_output(command, env=environment, cwd=folder))

        first, _ = run()
        later = [run("report.html") for _ in range(2)]
    return [first, *map(min, zip(*later, strict=True))]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=Path, help="the src folder of another checkout")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    arguments = parser.parse_args()
    clock = "process_time" if arguments.cpu else "perf_counter"

    ours = measure(Path(__file__).parents[1] / "src", clock)
    header = ["Stage", "Time"]
    rows = [[stage, f"{seconds:.1f} s"] for stage, seconds in zip(STAGES, ours, strict=True)]
    if arguments.against:
        header += ["The other tree", "Ratio"]
        for row, own, other in zip(rows, ours, measure(arguments.against, clock), strict=True):
            row += [f"{other:.1f} s", f"{own / other:.2f}"]
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")


if __name__ == "__main__":
    main()
