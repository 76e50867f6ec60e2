import uuid

import pytest
import pytest_asyncio

from tests.support import Cluster, user_token
from tests.support.browser import open_browser, open_page
from turnkeep.client import Client
from turnkeep.testing import ScriptedModel

APP = "tests.clients.shop:app"


class Stage:
    """A stand-in model whose replies each test queues."""

    def __init__(self):
        self.replies = []
        self.model = ScriptedModel(lambda _: self.replies.pop(0) if self.replies else "Nothing was scripted.")

    def script(self, *replies):
        self.replies[:] = replies
        self.model.requests.clear()

    @property
    def requests(self):
        return self.model.requests


@pytest.fixture(scope="session")
def stage():
    stage = Stage()
    with stage.model:
        yield stage


@pytest.fixture(scope="module")
def gateway(stage, tmp_path_factory, redis_url, temporal_address):
    """Shared by a module's tests. One that kills a process uses `own_cluster`."""
    env = {
        "REDIS_URL": redis_url,
        "TEMPORAL_ADDRESS": temporal_address,
        "TURNKEEP_DEPLOYMENT": f"test-{uuid.uuid4().hex[:12]}",
        "TURNKEEP_CHAT_PAGE": "1",
    }
    with Cluster(tmp_path_factory.mktemp("clients"), env | stage.model.environment, app=APP) as cluster:
        yield cluster.serve()


@pytest.fixture
def own_cluster(cluster, stage):
    cluster.app = APP
    cluster.env |= stage.model.environment | {"TURNKEEP_CHAT_PAGE": "1"}
    return cluster


@pytest.fixture
def token():
    return user_token(f"user-{uuid.uuid4().hex[:8]}")


@pytest.fixture
async def client(gateway, token):
    async with Client(gateway.url, token) as client:
        yield client


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    """A module that uses it runs its tests on the same loop."""
    async with open_browser() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    page, problems = await open_page(browser)
    yield page
    await page.context.close()
    assert problems == []
