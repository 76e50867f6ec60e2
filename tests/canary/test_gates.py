import random
from dataclasses import replace

import pytest

from tests.canary.simulation import PRICES, World, share_rolled_back
from tests.sinks.records import completed, scope
from turnkeep.canary.gates import COMPLETION, Comparison, judge
from turnkeep.canary.tally import Tally
from turnkeep.contracts.telemetry import Dispatched, StepFailed
from turnkeep.contracts.usage import Usage


def traffic(path, runs, *, failing=0.0, users=10**6, **fields):
    rng = random.Random(f"{path}{runs}")
    return [
        completed(
            scope(path, f"{path}-{number % users}"),
            "failed" if rng.random() < failing else "completed",
            **{"first_token_ms": 1000, **fields},
        )
        for number in range(runs)
    ]


def verdicts(*stages, **margins):
    comparisons = []
    for records in stages:
        tally = Tally(PRICES)
        for record in records:
            tally.add(record)
        comparisons.append(Comparison(tally.evidence, tally.evidence))
    return {gate.name: gate.verdict for gate in judge(comparisons, margins)}


def harmed(*stages, **margins):
    return {name for name, verdict in verdicts(*stages, **margins).items() if verdict == "harm"}


def test_identical_paths_are_rolled_back_in_under_5_percent_of_rollouts():
    assert share_rolled_back(World(0.02, correlation=0.1), 60, runs=1000, look_every=200) < 0.05


def test_a_5_point_drop_is_caught_within_1000_runs_in_95_percent():
    world = World(0.02, correlation=0.1, drop=0.05, clustered_drop=True)
    assert share_rolled_back(world, 100, runs=1000, look_every=100, gates=[COMPLETION]) >= 0.95


@pytest.mark.parametrize(
    ("runs", "verdict"), [(0, "not enough data"), (5, "not enough data"), (100, "no harm seen"), (3000, "proven")]
)
def test_flawless_runs_prove_completion_only_in_numbers(runs, verdict):
    assert verdicts(traffic("workflow", runs) + traffic("inline", 5000))["completion"] == verdict


@pytest.mark.parametrize(
    ("change", "gates"),
    [
        ({"duration_ms": 2200}, set()),
        ({"duration_ms": 3000}, {"duration"}),
        ({"duration_ms": 500}, set()),
        ({"first_token_ms": 1500}, {"first_token"}),
        ({"retries": 1}, {"retries"}),
        ({"usage": Usage(100, 50, 400)}, {"tokens"}),
        ({"usage": Usage(1000, 100)}, {"cache", "cost"}),
    ],
)
def test_each_gate_sees_its_own_harm(change, gates):
    assert harmed(traffic("workflow", 500, **change) + traffic("inline", 500)) == gates


def test_margins_can_be_widened_and_an_unnoticeable_slowdown_is_no_harm():
    assert not harmed(traffic("workflow", 500, duration_ms=3000) + traffic("inline", 500), duration=60)
    assert not harmed(traffic("workflow", 500, duration_ms=90) + traffic("inline", 500, duration_ms=30))


@pytest.mark.parametrize(
    ("record", "gates"),
    [
        (Dispatched(scope("failed"), "workflow", "start_failed"), {"completion", "errors"}),
        (StepFailed(scope(), "analyse", 1, 2, False, 5, "Overloaded"), {"errors"}),
        (Dispatched(scope(), "workflow", "refused"), set()),
        (completed(status="cancelled"), set()),
    ],
)
def test_what_counts_against_the_chosen_path(record, gates):
    extra = [replace(record, scope=replace(record.scope, user_id=f"workflow-{number}")) for number in range(150)]
    assert harmed(traffic("workflow", 500) + extra + traffic("inline", 500)) == gates


def test_a_jobs_jitter_is_no_harm_but_slower_work_is():
    def jobs(path, **fields):
        return [replace(run, scope=replace(run.scope, surface="radar")) for run in traffic(path, 500, **fields)]

    assert not harmed(jobs("workflow", duration_ms=62_000, first_token_ms=61_000) + jobs("inline"))
    assert harmed(jobs("workflow", duration_ms=63_000, first_token_ms=61_000) + jobs("inline")) == {"duration"}


def test_one_user_who_fails_all_day_cannot_roll_everyone_back():
    assert not harmed(traffic("workflow", 500) + traffic("workflow", 5000, failing=1, users=1) + traffic("inline", 500))


def test_an_outage_that_hits_both_paths_in_a_later_stage_is_no_harm():
    calm = traffic("workflow", 100) + traffic("inline", 5000)
    outage = traffic("workflow", 500, failing=0.3) + traffic("inline", 1500, failing=0.3)
    assert "completion" in harmed(calm + outage)
    assert not harmed(calm, outage)


def test_evidence_pools_across_stages():
    runs = traffic("workflow", 600)
    runs[::30] = [replace(run, status="failed") for run in runs[::30]]
    stages = [runs[start : start + 150] + traffic("inline", 150) for start in range(0, 600, 150)]
    assert not any(map(harmed, stages))
    assert "completion" in harmed(*stages)
