import asyncio
import gzip
import json
import subprocess
import sys
import textwrap

import httpx2
import pytest

from tests.sinks.records import completed, scope
from tests.support.environment import OPERATOR_TOKEN
from tests.support.proxy import FaultProxy
from tests.support.recorder import Recorder
from tests.support.waiting import async_wait_until
from turnkeep.bootstrap.control import SETTINGS
from turnkeep.bootstrap.settings import load
from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.telemetry import CallbackFailed, Dispatched, Fault, StepFailed
from turnkeep.sinks.fanout import Fanout
from turnkeep.testing.processes import free_port


def dsn(recorder):
    return recorder.url.replace("//", "//key@") + "/1"


def body(request):
    return gzip.decompress(request.body) if request.headers["Content-Encoding"] == "gzip" else request.body


def python(code, **options):
    prelude = """
        import asyncio, logging, sys, structlog
        from turnkeep.bootstrap.logs import configure_logs
        from turnkeep.bootstrap.settings.telemetry import TelemetrySettings
        configure_logs(TelemetrySettings())
    """
    return subprocess.Popen([sys.executable, "-c", textwrap.dedent(prelude) + textwrap.dedent(code)], **options)


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr("turnkeep.bootstrap.outputs.FAREWELL_SECONDS", 20)


def test_a_broken_sink_does_not_stop_the_others():
    seen = []
    Fanout([lambda record: 1 / 0, seen.append]).emit(completed())
    assert seen == [completed()]


async def test_posthog_gets_flat_events(open_plane, recorder, patient):
    plane = await open_plane(POSTHOG_API_KEY="phc_test", POSTHOG_HOST=recorder.url)
    plane.emit(Dispatched(scope("failed", run_id="r1"), "workflow", "start_failed", "request_failed"))
    plane.emit(completed(scope(workflow_run_id="w1")))
    await plane.close()
    dispatch, finish = json.loads(body(recorder.requests[0]))["batch"]
    assert (dispatch["event"], dispatch["distinct_id"], finish["event"]) == (
        "workflow_dispatch",
        "ann",
        "workflow_completed",
    )
    assert {"dispatch_path": "failed", "fallback_outcome": "request_failed"}.items() <= dispatch["properties"].items()
    assert {"workflow_run_id": "w1", "cache_read_input_tokens": 800}.items() <= finish["properties"].items()


async def test_sentry_gets_only_what_needs_action(open_plane, recorder, patient):
    plane = await open_plane(SENTRY_DSN=dsn(recorder))
    job = scope(surface="radar", job_id="j1", workflow_run_id="w1")
    for record in (
        completed(status="failed"),
        StepFailed(job, "analyse", 1, 2, False, 5, "Overloaded"),
        StepFailed(job, "analyse", 3, 2, True, 5, "Overloaded"),
        CallbackFailed(job, 503, False, False, "Unavailable"),
        CallbackFailed(job, 404, True, True, "Refused"),
        Fault(job, "start_failed", "RPCError"),
        Fault(job, "claim_cleanup_failed"),
        Fault(job, "run_overdue"),
    ):
        plane.emit(record)
    await plane.close()
    events = [json.loads(body(request).splitlines()[2]) for request in recorder.requests]
    assert [event["tags"]["stage"] for event in events] == ["analyse", "callback", "start", "claim_cleanup"]
    assert events[0]["tags"] == {
        "surface": "radar",
        "dispatch_path": "workflow",
        "dispatch_source": "redis-override",
        "job_id": "j1",
        "workflow_run_id": "w1",
        "error_class": "Overloaded",
        "stage": "analyse",
        "environment": "production",
    }
    assert not {"request", "exception", "threads", "stacktrace", "breadcrumbs"} & events[0].keys()


async def test_it_decides_and_stops_with_every_output_hung(open_plane, redis_url):
    with Recorder() as hung, FaultProxy(redis_url) as proxy:
        hung.hang()
        outputs = {"POSTHOG_API_KEY": "phc_test", "POSTHOG_HOST": hung.url, "SLACK_WEBHOOK_URL": hung.url + "/slack"}
        plane = await open_plane(REDIS_URL=proxy.url, SENTRY_DSN=dsn(hung), **outputs)
        for _ in range(300):
            plane.emit(Fault(scope(), "start_failed"))
        await async_wait_until(lambda: len({request.path for request in hung.requests}) == 3)
        proxy.hang()
        assert await plane.decide("ann") == ("workflow", "env-default")
        # Left to itself, PostHog's client would wait for minutes.
        await asyncio.wait_for(plane.close(), 12)


async def test_a_worker_serves_metrics_behind_the_operator_token(open_plane):
    port = free_port()
    plane = await open_plane(role="worker", TURNKEEP_METRICS_PORT=str(port))
    plane.emit(completed())
    async with httpx2.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        assert (await client.get("/metrics")).status_code == 401
        metrics = await client.get("/metrics", headers={"Authorization": f"Bearer {OPERATOR_TOKEN}"})
    assert 'turnkeep_runs_total{dispatch_path="workflow",status="completed",surface="chat"} 1.0' in metrics.text


def test_every_bad_setting_is_named_without_its_value(monkeypatch):
    bad = {"SENTRY_DSN": "https://secret", "SLACK_WEBHOOK_URL": "secret", "TURNKEEP_MODEL_PRICES": '{"*": "secret"}'}
    for name, value in bad.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SetupError) as raised:
        load(*SETTINGS)
    assert all(name in str(raised.value) for name in bad)
    assert "secret" not in str(raised.value)


def test_logs_are_json_and_hold_no_exception_text():
    code = """
        structlog.contextvars.bind_contextvars(dispatch_path="inline")
        try:
            raise ValueError("my private words") from KeyError("more private words")
        except ValueError as error:
            structlog.get_logger().exception("ours", cause=error, odd="half \\n an emoji")
            logging.getLogger("library").exception("theirs: %s", error)
            logging.getLogger("library").error(f"formatted: {error!r}\\nprivate", exc_info=error)
        structlog.get_logger().info("surrogate", user_id="\\ud83d")
        logging.getLogger("httpx2").info("POST https://hooks.example/private")
    """
    output = python(code, stderr=subprocess.PIPE).communicate()[1].decode()
    assert "private" not in output
    lines = [json.loads(line) for line in output.splitlines()]
    assert [line["event"] for line in lines] == ["ours", "theirs: ValueError", "formatted: ValueError", "surrogate"]
    assert {line["dispatch_path"] for line in lines} == {"inline"}
    assert [cause["class"] for cause in lines[0]["exception"]] == ["ValueError", "KeyError"]
    assert lines[1]["exception"][0]["frames"][0].endswith("in <module>")


def test_a_log_pipe_that_nobody_reads_stops_nothing():
    with python("for _ in range(30_000): structlog.get_logger().info('line')", stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 0


def test_spans_reach_a_collector_and_unused_sdks_stay_unloaded(recorder, redis_url, deployment):
    code = """
        from opentelemetry import trace
        from turnkeep.bootstrap import control, outputs
        outputs.FAREWELL_SECONDS = 20

        async def main():
            arguments = dict(surfaces=["chat"], role="worker", auth=None, temporal_is_up=None)
            async with control.open_control(core=control.CoreSettings(), **arguments):
                trace.get_tracer("test").start_span("a-model-call").end()

        asyncio.run(main())
        assert not {"posthog", "sentry_sdk"} & set(sys.modules)
    """
    env = {"REDIS_URL": redis_url, "TURNKEEP_DEPLOYMENT": deployment, "OTEL_EXPORTER_OTLP_ENDPOINT": recorder.url}
    assert python(code, env=env).wait() == 0
    [request] = recorder.requests
    assert request.path == "/v1/traces"
    assert b"a-model-call" in body(request)
