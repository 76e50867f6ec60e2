"""Schemathesis over every operation, with credentials that let it past the door. FUZZ_EXAMPLES=200 digs deeper."""

import base64
import hashlib
import json
import os
import time
from urllib.parse import quote

import httpx2
import jwt
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.support import OPERATOR_TOKEN, as_user, user_token
from turnkeep.testing import ScriptedModel

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 12))
QSTASH_KEY = "signing-key-for-tests-0123456789-abcdefghij"
OPERATOR = {"Authorization": f"Bearer {OPERATOR_TOKEN}"}
AS_BROWSER = {"Authorization": f"Bearer {user_token('ada')}"}
JSON = {"Content-Type": "application/json"}
FUZZ = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)

JOB = {"radar_id": "x", "execution_id": "x", "user_id": "ada", "prompt": "hi", "context": {"a": 1}}
BLOCKS = [
    {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "a"}]},
    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
    {"type": "text", "text": "hi"},
]
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "n", "input": {}}]}
PARTS = [
    {"type": "text", "text": "hi"},
    {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,AA=="},
]
VALID = {
    "/api/claude": {"conversation_id": "x", "messages": [CALL, {"role": "user", "content": BLOCKS}], "context": {}},
    "/api/ai-sdk/chat": {"id": "x", "messages": [{"id": "m", "role": "user", "parts": PARTS}]},
    "/api/radar/start": JOB,
    "/api/radar/schedules": JOB | {"cron": "0 0 1 1 *", "time_zone": "UTC"},
    "/api/operator/surfaces/chat/rollout/start": {"stages": ["5"], "hold": "1d", "margins": {"duration": 0.1}},
}
ODD = [None, True, -1, 1e308, 10**30, "", "\ud83d\0", "9" * 300, [], [[]], {}, {"type": {}}]
EXISTING = {"surface": "chat", "run_id": "known", "conversation_id": "known", "chat_id": "known", "run": "known"}
EXISTING |= {"id": "known", "execution_id": "known", "user_id": "ada", "window": "1h"}


def start_gateway(cluster, model):
    qstash = {"QSTASH_CURRENT_SIGNING_KEY": QSTASH_KEY, "TURNKEEP_PUBLIC_URL": "https://gateway.example"}
    return cluster.serve(env=model.environment | qstash | {"TURNKEEP_USER_REQUESTS_PER_MINUTE": 10**6})


def signed_by_qstash(request):
    body = request.body.encode() if isinstance(request.body, str) else request.body or b""
    digest, now = base64.urlsafe_b64encode(hashlib.sha256(body).digest()).decode(), int(time.time())
    claims = {"iss": "Upstash", "sub": f"https://gateway.example{request.path_url}", "nbf": now, "exp": now + 300}
    request.headers["Upstash-Signature"] = jwt.encode(claims | {"body": digest}, QSTASH_KEY)
    request.headers["Upstash-Message-Id"] = digest
    return request


def is_a_fault(response):
    """A 503 with a reason, such as a paused job's, is an answer."""
    return response.status_code >= 500 and not (response.status_code == 503 and response.json()["error"]["retryable"])


def fuzz(operation):
    """The statuses that it answered with, and the requests that failed."""
    statuses, faults = set(), []
    credentials = [as_user("ada"), OPERATOR]
    strategy = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @given(strategy, st.booleans())
    @FUZZ
    def send(case, names_what_exists):
        for given_values in (case.path_parameters, case.query) if names_what_exists else ():
            if isinstance(given_values, dict):
                given_values.update({name: EXISTING[name] for name in given_values.keys() & EXISTING})
        for _ in credentials:
            auth = signed_by_qstash if operation.path.endswith("/run") else None
            response = case.call(headers=credentials[0], auth=auth, timeout=60)
            if response.status_code != 401:
                break
            credentials.reverse()
        statuses.add(response.status_code)
        if is_a_fault(response):
            faults.append(case.as_curl_command())

    send()
    return statuses, faults


def test_no_operation_fails_on_generated_input(cluster):
    with ScriptedModel(lambda request: "Hello.") as model:
        gateway = start_gateway(cluster, model)
        turn = {"run_id": "known", "conversation_id": "known", "messages": [{"role": "user", "content": "hi"}]}
        job = JOB | {"radar_id": "known", "execution_id": "known"}
        for route, body in (("/api/claude", turn), ("/api/radar/start", job)):
            assert httpx2.post(gateway.url + route, json=body, headers=as_user("ada"), timeout=60).is_success
        schema = schemathesis.openapi.from_url(f"{gateway.url}/openapi.json")
        operations = [result.ok() for result in schema.get_all_operations()]
        try:
            outcomes = {each.label: fuzz(each) for each in sorted(operations, key=lambda each: each.method == "delete")}
        finally:
            delete_schedules(gateway.url)
    assert len(outcomes) > 30
    assert {label: faults[0] for label, (_, faults) in outcomes.items() if faults} == {}, gateway.log
    assert [label for label, (statuses, _) in outcomes.items() if statuses <= {401, 403}] == []


def with_one_odd_value(value):
    """Random input seldom gets past a valid body's first field. These differ from one in a single place."""
    yield from ODD
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for odd in with_one_odd_value(value[key]):
            changed = value.copy()
            changed[key] = odd
            yield changed


def test_no_route_fails_on_a_nearly_valid_body(cluster):
    with ScriptedModel(lambda request: "Hello.") as model, httpx2.Client(timeout=60) as http:
        cluster.env |= {"WORKFLOW_DISPATCH_CHAT": "off"}
        gateway, faults = start_gateway(cluster, model), []
        for route, valid in VALID.items():
            for number, body in enumerate([valid, *with_one_odd_value(valid)]):
                headers = OPERATOR if "operator" in route else as_user("ada")
                sent = json.dumps(body).replace('"x"', f'"x{number}"')
                response = http.post(gateway.url + route, content=sent, headers=headers | JSON)
                assert number or response.is_success, response.text
                if is_a_fault(response) or '"internal_error"' in response.text:
                    faults.append((route, sent))
                if response.is_success and "rollout" in route:
                    http.post(gateway.url + route.replace("start", "abort"), headers=headers)
                elif response.is_success and "messages" in valid:
                    for reading in ("/api/claude/conversations/x{}", "/api/ai-sdk/chat/x{}"):
                        if is_a_fault(http.get(gateway.url + reading.format(number), headers=AS_BROWSER)):
                            faults.append((reading, sent))
        delete_schedules(gateway.url)
    assert faults == [], gateway.log


def delete_schedules(url):
    """Temporal is shared, and they would go on firing."""
    with httpx2.Client(headers=OPERATOR, timeout=60) as http:
        for each in http.get(f"{url}/api/radar/schedules").json()["schedules"]:
            http.delete(f"{url}/api/radar/schedules/{quote(each['schedule_id'], safe='')}")
