"""Workflows that earlier releases started must replay in this one, inside Temporal's sandbox."""

from datetime import timedelta

import pytest
from temporalio import workflow
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from tests.upgrades.samples import RELEASES, load_history
from turnkeep import workflows
from turnkeep.contracts.workflows import JOB_WORKFLOW, JobWorkflowInputV1

WORKFLOWS = [getattr(workflows, name) for name in workflows.__all__]


async def replay(histories, definitions, runner):
    async def each_history():
        for history in histories:
            yield history

    replayer = Replayer(workflows=definitions, workflow_runner=runner, data_converter=pydantic_data_converter)
    return (await replayer.replay_workflows(each_history(), raise_on_replay_failure=False)).replay_failures


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
async def test_recorded_histories_replay(release):
    histories = {path.stem: load_history(path) for path in release.glob("histories/*.json")}
    failures = await replay(histories.values(), WORKFLOWS, SandboxedWorkflowRunner())
    assert histories
    assert {name: failures[each.run_id] for name, each in histories.items() if each.run_id in failures} == {}


def test_every_workflow_has_a_recorded_history():
    starts = [load_history(path).events[0] for path in RELEASES[-1].glob("histories/*.json")]
    recorded = {start.workflow_execution_started_event_attributes.workflow_type.name for start in starts}
    assert recorded == {workflow._Definition.must_from_class(each).name for each in WORKFLOWS}


def test_the_histories_took_the_turns_that_they_are_named_after():
    def count(name, text):
        return (RELEASES[-1] / "histories" / f"{name}.json").read_text().count(text)

    assert [count(f"chat-{name}", '"name": "advance"') for name in ("long", "sliced")] == [1, 3]
    assert count("radar-queued", "EXECUTION_SIGNALED") and count("radar-retried-delivery", "TIMER_FIRED")


@workflow.defn(name=JOB_WORKFLOW)
class JobThatNowSleepsFirst:
    @workflow.run
    async def run(self, job: JobWorkflowInputV1) -> None:
        await workflow.sleep(1)
        await workflow.execute_activity("gate", args=[job, 0], start_to_close_timeout=timedelta(hours=1))


async def test_a_changed_workflow_fails_its_replay():
    history = load_history(RELEASES[0] / "histories" / "radar-plain.json")
    [failure] = (await replay([history], [JobThatNowSleepsFirst], UnsandboxedWorkflowRunner())).values()
    assert isinstance(failure, workflow.NondeterminismError)
