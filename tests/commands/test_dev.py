import json
import os
import re
import signal
import socket
import subprocess
import sys

import httpx2
import psutil
import pytest

from tests.support import Cluster, wait_until
from tests.support.cluster import DEFAULTS
from turnkeep.cli.environment import read_variables
from turnkeep.testing.processes import HOST, free_port

READY = "Ctrl-C stops everything"
APP = """
from turnkeep import Agent, App, tool

@tool(show=True)
def version() -> str:
    '''The version.'''
    import os
    return "{}" + os.environ.get("SUFFIX", "")

app = App(chat=Agent(tools=[version]))
"""


@pytest.fixture
def dev(tmp_path, project):
    with Cluster(tmp_path / "logs", dict.fromkeys(DEFAULTS)) as cluster:

        def start(*arguments, port=None, **env):
            port = port or free_port()
            return cluster.run("dev", *arguments, "--port", port, cwd=project, port=port, env=env)

        yield start
        for process in cluster.processes:
            process.stop(30)


@pytest.fixture
def borrowed(redis_url, temporal_address, deployment):
    return {"REDIS_URL": redis_url, "TEMPORAL_ADDRESS": temporal_address, "TURNKEEP_DEPLOYMENT": deployment}


def paste(process, project, words):
    line = re.search(rf"^  (.*{words}.*)$", process.logs, re.MULTILINE)[1]
    return subprocess.run(line, shell=True, cwd=project, capture_output=True, text=True, timeout=60, check=True).stdout


def end(process, number):
    """Signal it, and wait until nothing that it started is left."""
    family = psutil.Process(process.pid).children(recursive=True)
    assert family
    process.send(number)
    status = process.wait(60)

    def alive(member):
        try:
            return member.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_until(lambda: not any(map(alive, family)), 60 if number == signal.SIGKILL else 0)
    return status


def test_what_dev_prints_works_and_its_data_survives_a_restart(dev, project, turnkeep):
    first = dev()
    first.wait_for_log(READY)
    assert "stand-in, NOT Claude" in first.logs
    stream = paste(first, project, "curl -N")
    assert "event: tool_result" in stream
    assert '"status":"completed"' in stream
    run_id = re.search(r'"run_id":"([^"]+)"', stream)[1]
    headers = {"Authorization": "Bearer " + re.search(r"/#token=(\S+)", first.logs)[1]}
    assert httpx2.get(f"{first.url}/api/claude/runs/{run_id}", headers=headers).json()["dispatch_path"] == "workflow"
    assert httpx2.get(re.search(r"Temporal +(\S+)", first.logs)[1]).status_code == 200
    assert json.loads(turnkeep("doctor", "--json").stdout)["ok"]
    assert "Another `turnkeep dev`" in turnkeep("dev", "--port", free_port()).stderr
    paste(first, project, "flags kill")
    assert end(first, signal.SIGINT) == 0
    assert not (project / ".turnkeep/env").exists()

    second = dev(port=first.port)
    second.wait_for_log(READY)
    assert httpx2.get(f"{second.url}/api/claude/runs/{run_id}/stream", headers=headers).text == stream
    turn = {"messages": [{"role": "user", "content": "Hi"}]}
    answer = httpx2.post(f"{second.url}/api/claude", json=turn, headers=headers, timeout=60)
    assert answer.headers["x-dispatch-path"] == "inline"
    end(second, signal.SIGKILL)


def test_a_jobs_callback_is_printed(dev, project, borrowed):
    process = dev("--data-dir", "elsewhere", **borrowed)
    process.wait_for_log(READY)
    assert not (project / "elsewhere/redis").exists()
    token = read_variables(project / "elsewhere/env")["INTERNAL_API_TOKEN"]
    radar = {"radar_id": "r", "user_id": "u", "prompt": "Is NVDA up?", "execution_id": "e"}
    started = httpx2.post(f"{process.url}/api/radar/start", json=radar, headers={"Authorization": f"Bearer {token}"})
    assert started.status_code == 202
    process.wait_for(lambda: re.search(r"Callback: .*COMPLETED", process.logs))
    assert "off" in paste(process, project, "flags kill")
    assert end(process, signal.SIGHUP) == 0


def test_dev_reloads_code_and_dotenv_and_survives_a_broken_edit(dev, project, borrowed):
    (project / "app.py").write_text(APP.format("one"))
    process = dev("app:app", **borrowed)
    process.wait_for_log(READY)
    assert '"one"' in paste(process, project, "curl -N")

    (project / "app.py").write_text("def broken(")
    process.wait_for_log("Fix the error above")
    assert "SyntaxError" in process.logs
    (project / "app.py").write_text(APP.format("two"))
    process.wait_for_log("Reloaded")
    assert '"two"' in paste(process, project, "curl -N")

    (project / ".env").write_bytes("SUFFIX=-more\r\n".encode("utf-8-sig"))
    process.wait_for(lambda: process.logs.count("Reloaded") == 2)
    assert '"two-more"' in paste(process, project, "curl -N")
    assert end(process, signal.SIGTERM) == 0


def test_a_first_start_that_fails_ends_dev_with_the_cause(dev, borrowed):
    process = dev("missing:app", **borrowed)
    assert process.wait(90) == 2
    assert "no module 'missing'" in process.logs
    with socket.create_server((HOST, free_port())) as taken:
        process = dev(port=taken.getsockname()[1])
        assert process.wait(90) == 2
    assert "--port" in process.logs


def test_a_closed_terminal_ends_dev_even_when_no_signal_says_so(project, borrowed):
    window, terminal = os.openpty()
    command = [sys.executable, "-m", "turnkeep", "dev", "--port", str(free_port())]
    process = subprocess.Popen(command, cwd=project, env=os.environ | borrowed, stdout=terminal, stderr=terminal)
    os.close(terminal)
    try:
        with os.fdopen(window, "rb") as shown:
            next(line for line in shown if READY.encode() in line)
        assert process.wait(60) == 0
    finally:
        process.kill()
