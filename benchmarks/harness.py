"""What every benchmark shares: its result, timing, and a command of its own."""

import argparse
import math
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits


@dataclass
class Section:
    """One benchmark's part of docs/benchmarks.md."""

    title: str
    method: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self):
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        table = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
        return f"## {self.title}\n\n{self.method}\n\n{table}\n"


def timed(function, repeats=3):
    """The least wall time of a few calls on one thread, and the last call's result."""
    best = math.inf
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.perf_counter()
            result = function()
            best = min(best, time.perf_counter() - start)
    return best, result


def isolated(function, *args):
    """Call a module-level function in a new process. Returns its result and peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *args).result()


def _with_peak(function, *args):
    result = function(*args)
    # getrusage would count the parent's peak too, which a new process inherits.
    return result, status_gb("VmHWM")


def status_gb(key, process="self"):
    """One of the sizes that Linux keeps of a process."""
    text = Path(f"/proc/{process}/status").read_text()
    return int(text.split(f"{key}:")[1].split()[0]) * 1024 / 1e9


def main(run):
    """The command of one benchmark, whose `run(data)` returns a list of sections."""
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, nargs="?", help="the folder of public data sets")
    for section in run(parser.parse_args().data):
        print(section.markdown())
