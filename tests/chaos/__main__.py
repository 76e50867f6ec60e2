"""`python -m tests.chaos [--seeds 1 2 3] [--turns N] [--jobs N]`"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.checker import check
from tests.chaos.report import findings, keep_stories, summary
from tests.chaos.trial import run_chaos
from tests.support.environment import isolate


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Check the promises under faults.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="one trial for each")
    parser.add_argument("--turns", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=200)
    options = parser.parse_args()
    if min(options.turns, options.jobs) < 0 or options.turns + options.jobs == 0:
        parser.error("--turns and --jobs must not be negative, and one of them must be above 0")
    isolate(os.environ)
    passed = [_trial(seed, options.turns, options.jobs) for seed in options.seeds]
    print(f"{sum(passed)} of {len(passed)} seeds passed.")
    return 0 if all(passed) else 1


def _trial(seed, turns, jobs):
    folder, began = Path(tempfile.mkdtemp(prefix=f"turnkeep-chaos-{seed}-")), time.monotonic()
    print(f"Seed {seed}: {turns} turns and {jobs} jobs, with logs in {folder}", flush=True)
    evidence = run_chaos(folder, seed, turns, jobs)
    violations = check(evidence)
    print(summary(evidence))
    if violations:
        keep_stories(evidence, violations, folder)
        print(f"{findings(violations)}\n  The logs, and the story of each of these runs, are in {folder}")
    else:
        shutil.rmtree(folder)
    print(f"Seed {seed} {'FAILED' if violations else 'passed'} in {time.monotonic() - began:.0f} s.", flush=True)
    return not violations


if __name__ == "__main__":
    sys.exit(main())
