import json
from contextlib import AsyncExitStack
from dataclasses import dataclass

import httpx2
import pytest

from tests.jobs.sending import ANSWER, JOB_ENV, PUBLIC_URL, signature
from tests.support import INTERNAL_TOKEN, OPERATOR_TOKEN, Recorder, async_wait_until
from tests.support.service import Running, run_service
from turnkeep import Agent, App
from turnkeep.runs.jobs import steps
from turnkeep.testing import ScriptedModel

BACK_END = {"Authorization": f"Bearer {INTERNAL_TOKEN}"}
OPERATOR = {"Authorization": f"Bearer {OPERATOR_TOKEN}"}


@dataclass
class Jobs:
    """One service, with the model that it calls and the receiver that it calls back."""

    running: Running
    http: httpx2.AsyncClient
    model: ScriptedModel
    receiver: Recorder

    async def run(self, body, job="radar", headers=None):
        sent = body if isinstance(body, bytes) else json.dumps(body).encode()
        signed = {"Upstash-Signature": signature(sent, f"{PUBLIC_URL}/api/{job}/run")}
        return await self.http.post(f"/api/{job}/run", content=sent, headers=signed | (headers or {}))

    async def start(self, body, job="radar"):
        return await self.http.post(f"/api/{job}/start", json=body, headers=BACK_END)

    async def until_taken(self, body, job="radar"):
        """Deliver as QStash does, until the answer is not a 503. Gives every status."""
        statuses = []

        async def taken():
            response = await self.run(body, job)
            statuses.append(response.status_code)
            assert response.status_code != 503 or int(response.headers["retry-after"]) > 0
            return response.status_code != 503

        await async_wait_until(taken, 60, interval=0.1)
        return statuses

    async def operate(self, method, path, **query):
        return await self.http.request(method, f"/api/radar{path}", params=query, headers=OPERATOR)

    async def until(self, path="/status", **wanted):
        """Wait until the usual radar's status, or the queue's, has these fields."""

        async def matching():
            shown = (await self.operate("GET", path, id="r1", execution_id="e1")).json()
            return wanted.items() <= shown.items() and shown

        return await async_wait_until(matching, 60, interval=0.05, message=wanted)

    async def callbacks(self, count=1):
        await async_wait_until(lambda: len(self.receiver.requests) >= count, 60, message=f"{count} callbacks")
        return [request.json() for request in self.receiver.requests]


@pytest.fixture(params=["workflow", "inline"])
def path(request):
    return request.param


@pytest.fixture
async def serve(redis_url, temporal_address, deployment, recorder, monkeypatch):
    """Starts a service in this process. By default its model answers every call, and its app is one radar."""
    monkeypatch.setattr(steps, "RETRY_SECONDS", 0.05)
    async with AsyncExitStack() as stack:

        async def start(path="workflow", script=lambda request: ANSWER, *, app=None, worker=True, **variables):
            app = app or App(radar=Agent("Check the radar.", max_retries=0))
            model = stack.enter_context(ScriptedModel(script))
            env = {
                "REDIS_URL": redis_url,
                "TEMPORAL_ADDRESS": temporal_address,
                "TURNKEEP_DEPLOYMENT": deployment,
                "TURNKEEP_CALLBACK_URL": f"{recorder.url}/results",
                **{f"WORKFLOW_DISPATCH_{job.upper()}": "100" if path == "workflow" else "off" for job in app.jobs},
            }
            env |= JOB_ENV | model.environment | variables
            running = await stack.enter_async_context(run_service(app, env, worker=worker))
            http = await stack.enter_async_context(httpx2.AsyncClient(base_url=running.url, timeout=90))
            return Jobs(running, http, model, recorder)

        yield start
