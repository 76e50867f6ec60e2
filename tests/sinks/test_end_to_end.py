import json
from collections import defaultdict

import httpx2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.environment import OPERATOR_TOKEN, as_user
from tests.support.waiting import wait_until
from turnkeep.testing import ScriptedModel

QUESTION = {"messages": [{"role": "user", "content": "What is the latest price quote of AAPL, my private question?"}]}


def test_a_turn_on_each_path_reaches_logs_metrics_traces_and_the_report(cluster, recorder, redis):
    with ScriptedModel() as model:
        tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": recorder.url, "OTEL_BSP_SCHEDULE_DELAY": 50}
        gateway = cluster.serve(env=model.environment | tracing)
        headers = {"Authorization": f"Bearer {OPERATOR_TOKEN}"}
        with httpx2.Client(base_url=gateway.url, headers=headers, timeout=60, trust_env=False) as http:
            for value, path in (("100", "workflow"), ("off", "inline")):
                http.put("/api/operator/surfaces/chat/override", json={"value": value})

                def seen(path=path):
                    gateways = http.get("/api/operator/surfaces").json()["surfaces"][0]["gateways"]
                    return [each["path"] for each in gateways] == [path]

                wait_until(seen)
                assert (
                    http.post("/api/claude", json=QUESTION, headers=as_user("ann")).headers["X-Dispatch-Path"] == path
                )

            def completed():
                paths = http.get("/api/operator/surfaces/chat/report").json()["paths"]
                return [figures["completed"] for figures in paths.values()] == [1, 1]

            wait_until(completed)
            assert 'dispatch_path="inline",status="completed",surface="chat"} 1.0' in http.get("/metrics").text

    def finished_paths():
        lines = map(json.loads, gateway.logs.splitlines())
        return {line["dispatch_path"] for line in lines if line["event"] == "workflow_completed"}

    def traces():
        kinds = defaultdict(set)
        for request in list(recorder.requests):
            for resource in ExportTraceServiceRequest.FromString(request.body).resource_spans:
                for span in (span for library in resource.scope_spans for span in library.spans):
                    kinds[span.trace_id].add(span.name.split()[0])
        return list(kinds.values())

    wait_until(lambda: finished_paths() == {"workflow", "inline"})
    for path in ("workflow", "inline"):
        wait_until(lambda path=path: any({"admit", path, "chat", "execute_tool"} <= trace for trace in traces()))
    assert "private question" not in gateway.logs
    assert not any(b"private question" in request.body for request in recorder.requests)
