"""Real servers for every test, and an environment in which nothing can reach a hosted service."""

import os
import uuid

import pytest
from redis import Redis

from tests.support import Cluster, Recorder
from tests.support.environment import isolate
from turnkeep.store import keys
from turnkeep.testing.servers import RedisServer, TemporalServer

isolate(os.environ)


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """Shared by one xdist worker's tests. A test that stops or reconfigures Redis starts a `RedisServer` of its own."""
    with RedisServer(tmp_path_factory.mktemp("redis"), options=["--appendfsync", "no"]) as server:
        yield server


@pytest.fixture(scope="session")
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture(scope="session")
def temporal_server(tmp_path_factory):
    server = TemporalServer(tmp_path_factory.mktemp("temporal"))
    server.start()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def temporal_address(temporal_server):
    return temporal_server.address


@pytest.fixture
def redis(redis_url):
    """A synchronous client, with replies in bytes. Afterwards every key must expire or be declared permanent."""
    with Redis.from_url(redis_url, protocol=2) as client:
        yield client
        for key in client.keys(keys.override("*")):
            client.delete(key)
        lasting = client.eval(KEYS_WITHOUT_EXPIRY, 0)
        leaked = [key for key in lasting if not keys.PERMANENT.fullmatch(key.decode())]
        if leaked:
            client.delete(*leaked)
            pytest.fail(f"Keys with no expiry that are not declared permanent: {leaked}")


KEYS_WITHOUT_EXPIRY = """
local found = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  if redis.call('PTTL', key) == -1 then found[#found + 1] = key end
end
return found
"""


@pytest.fixture
def deployment(redis):
    """A TURNKEEP_DEPLOYMENT name that keeps this test's keys, task queues and workflow ids apart."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def cluster(tmp_path, redis_url, temporal_address, deployment):
    """Starts real `serve` and `worker` processes on the shared servers."""
    env = {"REDIS_URL": redis_url, "TEMPORAL_ADDRESS": temporal_address, "TURNKEEP_DEPLOYMENT": deployment}
    with Cluster(tmp_path / "cluster", env) as cluster:
        yield cluster


@pytest.fixture
def recorder():
    with Recorder() as recorder:
        yield recorder
