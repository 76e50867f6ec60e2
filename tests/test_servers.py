import os
import subprocess
import sys

import psutil
import pytest
from redis import Redis, exceptions
from temporalio.client import Client

from tests.support import FaultProxy, wait_until
from turnkeep.contracts.errors import SetupError
from turnkeep.testing.processes import port_is_free
from turnkeep.testing.servers import RedisServer, TemporalServer


def test_redis_keeps_an_acknowledged_write_through_a_kill(tmp_path):
    with RedisServer(tmp_path / "a folder") as server:
        Redis.from_url(server.url).set("key", "value")
        server.kill()
        server.start()
        assert Redis.from_url(server.url).get("key") == b"value"
    assert not psutil.pid_exists(server.pid)


async def test_temporal_keeps_a_workflow_through_a_kill(tmp_path):
    with TemporalServer(tmp_path) as server:
        client = await Client.connect(server.address)
        started = await client.start_workflow("Anything", id="kept", task_queue="nobody")
        server.kill()
        server.start()
        assert (await started.describe()).status.name == "RUNNING"
        server.kill()


def test_a_server_that_cannot_start_shows_its_log(tmp_path):
    with pytest.raises(SetupError, match="no-such-option"):
        RedisServer(tmp_path, options=["--no-such-option", "1"]).start()


def test_a_server_ends_when_its_parent_is_killed(tmp_path):
    script = "import os, sys; from turnkeep.testing.servers import RedisServer as R; "
    script += "s = R(sys.argv[1]); s.start(); print(s.port, flush=True); os.kill(os.getpid(), 9)"
    port = int(subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, env=os.environ).stdout)
    wait_until(lambda: port_is_free(port))


def test_the_proxy_loses_holds_and_refuses_as_told(redis, redis_url, deployment):
    redis.set(deployment, 0, ex=60)
    with FaultProxy(redis_url) as proxy:
        client = Redis.from_url(proxy.url, socket_timeout=1)
        proxy.drop_reply_to(b"INCR")
        with pytest.raises(exceptions.ConnectionError):
            client.incr(deployment)
        assert client.get(deployment) == b"1"

        proxy.hold()
        with pytest.raises(exceptions.TimeoutError):
            client.incr(deployment)
        assert redis.get(deployment) == b"1"
        proxy.release()
        wait_until(lambda: redis.get(deployment) == b"2")

        for fault, error in ((proxy.hang, exceptions.TimeoutError), (proxy.refuse, exceptions.ConnectionError)):
            fault()
            with pytest.raises(error):
                client.incr(deployment)
            proxy.heal()
            assert client.get(deployment) == b"2"
