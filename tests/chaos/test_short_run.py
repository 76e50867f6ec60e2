import pytest

from tests.chaos.checker import check
from tests.chaos.report import findings, keep_stories, summary
from tests.chaos.trial import run_chaos


@pytest.mark.timeout(420)
def test_the_promises_hold_under_each_kind_of_fault(tmp_path):
    evidence = run_chaos(tmp_path, seed=1, turns=60, jobs=24)
    violations = check(evidence)
    keep_stories(evidence, violations, tmp_path)
    assert not violations, f"{summary(evidence)}\n{findings(violations)}\nSee {tmp_path}"
    assert len({(fault.kind, fault.target.partition("-")[0]) for fault in evidence.faults}) == 8
