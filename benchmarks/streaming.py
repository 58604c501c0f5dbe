"""Time and peak memory of ``bayestwin fit`` and ``predict`` on files of 1, 10 and 100 times a size.

    python benchmarks/streaming.py                    # 50 MB, 500 MB and 5 GB
    python benchmarks/streaming.py --scales 1 10 --formats csv

Each command runs in a process of its own, start-up included, and the system reports that process's
peak resident memory. A file is one block of generated rows, repeated. It lies in a temporary
folder (set TMPDIR to choose the disk), and is probably still in the page cache when it is read.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

BLOCK_ROWS = 50_000
MEASUREMENTS = 20
TASKS = {"regression": ["--target", "y"], "naive-bayes": ["--target", "kind"]}


def write_file(path: Path, megabytes: float) -> int:
    """Write about so many megabytes of measurements, labels and a target; return the rows."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=BLOCK_ROWS)
    X = (rng.normal(size=(BLOCK_ROWS, MEASUREMENTS)) + 0.2 * kind[:, None]).round(6)
    block = pa.table(
        {f"x{column}": X[:, column] for column in range(MEASUREMENTS)}
        | {
            "soil": rng.choice(["clay", "loam", "peat", "sand"], BLOCK_ROWS),
            "kind": np.array(["oak", "ash", "elm"])[kind],
            "y": (X.sum(axis=1) + rng.normal(size=BLOCK_ROWS)).round(6),
        }
    )
    sink = pa.BufferOutputStream()
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(block, sink, pyarrow.csv.WriteOptions(include_header=False))
    else:
        pq.write_table(block, sink, use_dictionary=["soil", "kind"])
    encoded = sink.getvalue()
    repeats = max(round(megabytes * 1e6 / encoded.size), 1)
    if path.suffix == ".csv":
        with path.open("wb") as stream:
            stream.write(",".join(block.column_names).encode() + b"\n")
            for _ in range(repeats):
                stream.write(encoded)
    else:
        with pq.ParquetWriter(path, block.schema, use_dictionary=["soil", "kind"]) as writer:
            for _ in range(repeats):
                writer.write_table(block)
    return repeats * BLOCK_ROWS


def measure(*arguments: object) -> tuple[bytes, int, list[float]]:
    """Run a command. Return its last output, its lines, and its seconds, CPU seconds and MB."""
    start, last, lines = time.perf_counter(), b"", 0
    command = [sys.executable, "-m", "bayestwin", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while piece := process.stdout.read(1 << 20):
            last, lines = piece, lines + piece.count(b"\n")
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} ended with {os.waitstatus_to_exitcode(status)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return last, lines, [time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak]


def report(command: str, path: Path, rows: int, seconds: float, cpu: float, peak: float) -> None:
    size = path.stat().st_size / 1e6
    print(
        f"| {command} | {path.suffix[1:]} | {size:,.0f} | {rows:,} | {seconds:.1f} | {cpu:.1f} "
        f"| {1e6 * seconds / rows:.2f} | {peak:.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, default=50, help="the size at scale 1")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument(
        "--formats", nargs="+", choices=["csv", "parquet"], default=["csv", "parquet"]
    )
    parser.add_argument("--models", nargs="+", choices=list(TASKS), default=["regression"])
    options = parser.parse_args()

    print("| Command | Format | File (MB) | Rows | Time (s) | CPU (s) | µs a row | Peak (MB) |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for suffix in options.formats:
        for scale in options.scales:
            with TemporaryDirectory(prefix="bayestwin-streaming-") as folder:
                path, saved = Path(folder, f"rows.{suffix}"), Path(folder, "model.btwin")
                # A child's peak starts from its parent's, so this process must stay small.
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    rows = pool.submit(write_file, path, options.megabytes * scale).result()
                for model in options.models:
                    fit = ["fit", model, path, *TASKS[model], "--save", saved, "--json"]
                    output, _, costs = measure(*fit)
                    assert json.loads(output)["rows"] == rows
                    report(f"fit {model}", path, rows, *costs)
                    _, lines, costs = measure("predict", saved, path)
                    assert lines == rows + 1
                    report(f"predict {model}", path, rows, *costs)


if __name__ == "__main__":
    main()
