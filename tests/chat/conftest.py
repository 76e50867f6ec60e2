from contextlib import AsyncExitStack

import pytest

from tests.chat.app import Ledger, new_app
from tests.support import FaultProxy
from tests.support.chat import ChatClient, Stage, http_session
from tests.support.service import run_service
from tests.support.workflows import Workflows

INLINE = {"WORKFLOW_DISPATCH_CHAT": "off"}


@pytest.fixture
def model():
    with Stage() as model:
        yield model


@pytest.fixture
async def http():
    async with http_session() as session:
        yield session


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(tmp_path)
    yield ledger
    ledger.release()


@pytest.fixture
def temporal_proxy(temporal_address):
    with FaultProxy(temporal_address) as proxy:
        yield proxy


@pytest.fixture
def redis_proxy(redis_url):
    with FaultProxy(redis_url) as proxy:
        yield proxy


@pytest.fixture
async def serve(redis_url, temporal_address, deployment, model, http):
    """Starts a service in this process, and gives a client of it. `client.service` is the `Running` service."""
    shared = {"REDIS_URL": redis_url, "TEMPORAL_ADDRESS": temporal_address, "TURNKEEP_DEPLOYMENT": deployment}
    async with AsyncExitStack() as stack:

        async def serve(app=None, *, worker=True, **env):
            service = run_service(app or new_app(), shared | model.environment | env, worker=worker)
            running = await stack.enter_async_context(service)
            client = ChatClient(http, running.url)
            client.service = running
            return client

        yield serve


@pytest.fixture(params=["workflow", "inline"])
def path(request):
    return request.param


@pytest.fixture
def serve_on_path(serve, path):
    return lambda app=None, **env: (
        serve(app, **env) if path == "workflow" else serve(app, worker=False, **INLINE, **env)
    )


@pytest.fixture
async def chat(serve_on_path):
    return await serve_on_path()


@pytest.fixture
def fleet(cluster, model):
    """Starts real processes."""
    cluster.app = "tests.chat.app:app"
    cluster.env |= model.environment
    return cluster


@pytest.fixture
async def workflows(temporal_address, deployment):
    return await Workflows.connect(temporal_address, deployment)
