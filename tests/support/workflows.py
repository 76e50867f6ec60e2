"""A look at one deployment's workflows, from Temporal's side."""

from temporalio.client import Client, WorkflowExecutionStatus

from tests.support.waiting import async_wait_until


class Workflows:
    def __init__(self, client, deployment):
        self.client = client
        self._query = f'WorkflowId STARTS_WITH "{deployment}:"'

    @classmethod
    async def connect(cls, address, deployment):
        return cls(await Client.connect(address), deployment)

    async def handles(self):
        """Waits for at least one, because the list lags behind the starts."""

        async def listed():
            return [self.client.get_workflow_handle(each.id) async for each in self.client.list_workflows(self._query)]

        return await async_wait_until(listed, interval=0.1)

    async def all_closed(self):
        return all([(await each.describe()).status != WorkflowExecutionStatus.RUNNING for each in await self.handles()])

    async def history_bytes(self):
        histories = [await handle.fetch_history() for handle in await self.handles()]
        return [b"".join(event.SerializeToString() for event in history.events) for history in histories]
