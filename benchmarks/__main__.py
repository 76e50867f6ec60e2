"""Times each feature, at a usual size and at ten times that, against real Redis and Temporal and a scripted model.

Times are medians unless their name says otherwise. CPU is for one turn, job or request.
"""

import argparse
import json
import os
import platform
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import uvloop

from benchmarks import faults, operations, readers, turns
from benchmarks.rig import Rig

BENCHMARKS = {
    each.__name__: each
    for each in (
        *(turns.steps, turns.conversations, turns.neighbours, turns.processes, turns.coalescing),
        *(readers.resume, readers.idle),
        *(faults.recovery, faults.stopping, faults.latency),
        *(operations.jobs, operations.listings, operations.commands),
    )
}
OPEN_FILES = 8192


def rounded(value: Any) -> Any:
    return round(value, 1 if value < 100 else None) if isinstance(value, float) else value


def table(rows: list[dict[str, Any]]) -> str:
    """In Markdown."""
    lines = [list(rows[0]), *([str(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


async def measure(names: list[str], settings: dict[str, str], *, quiet: bool) -> dict[str, list[dict[str, Any]]]:
    """A benchmark that fails is left out, and the rest still run."""
    results = {}
    with tempfile.TemporaryDirectory(prefix="turnkeep-bench-") as folder, Rig(Path(folder), settings) as rig:
        await rig.start()
        for name in names:
            benchmark = BENCHMARKS[name]
            try:
                results[name] = [{key: rounded(value) for key, value in row.items()} async for row in benchmark(rig)]
            except Exception as error:
                print(f"\n{name} failed: {error!r}", file=sys.stderr)
                continue
            if not quiet:
                print(f"\n## {name}\n\n{benchmark.__doc__}\n\n{table(results[name])}", flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", action="extend", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--json", action="store_true", help="print one JSON document in place of tables")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a setting for Turnkeep")
    options = parser.parse_args()
    if not all("=" in each for each in options.set):
        parser.error("--set looks like WORKFLOW_DISPATCH_CHAT=off")
    settings = dict(each.split("=", 1) for each in options.set)
    names = " ".join(options.only or BENCHMARKS).replace(",", " ").split()
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}. Choose from {', '.join(BENCHMARKS)}")

    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(OPEN_FILES, most % sys.maxsize)), most))
    machine = {"system": platform.system(), "cores": os.cpu_count(), "python": platform.python_version()}
    machine |= {"load_before": round(os.getloadavg()[0], 1), **settings}
    if not options.json:
        print(", ".join(f"{name} {value}" for name, value in machine.items()))
    results = uvloop.run(measure(names, settings, quiet=options.json))
    if options.json:
        print(json.dumps({"machine": machine, "results": results}, indent=2))
    sys.exit(results.keys() != set(names))


main()
