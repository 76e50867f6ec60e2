"""Encrypted stores, and a proxy in front."""

import base64
import hashlib
import json
import re
import time
from urllib.parse import quote

import httpx2
import jwt
import pytest

from tests.support import INTERNAL_TOKEN, as_user
from tests.support.cluster import ROOT
from turnkeep.bootstrap.doctor import examine
from turnkeep.testing import Hold, Reply, ScriptedModel
from turnkeep.testing.processes import HOST, free_port
from turnkeep.testing.servers import RedisServer

TURN = {"run_id": "turn", "messages": [{"role": "user", "content": "Hello"}]}
SIGNING_KEY = "qstash-key-for-tests-0123456789-abcdefghij"


@pytest.fixture
def doctor_says(monkeypatch, cluster):
    async def status(check, env):
        with monkeypatch.context() as patch:
            for name, value in (cluster.env | env).items():
                patch.setenv(name, str(value))
            return next(finding.status for finding in await examine(None) if finding.check == check)

    return status


def completes_on_the_workflow_path(cluster, env):
    with ScriptedModel(["Hi there."]) as model:
        gateway = cluster.serve(env=model.environment | env)
        answer = httpx2.post(f"{gateway.url}/api/claude", json=TURN, headers=as_user("ada"), timeout=60)
    return answer.headers["x-dispatch-path"] == "workflow" and '"status":"completed"' in answer.text


async def test_redis_works_over_tls_with_a_password_and_checks_both(cluster, certificates, doctor_says, tmp_path):
    port, password = free_port(), "p@ss/w#rd%"
    options = [
        *("--requirepass", password, "--tls-port", port, "--tls-auth-clients", "no"),
        *("--tls-cert-file", certificates.certificate, "--tls-key-file", certificates.key),
    ]
    untrusted = f"rediss://:{quote(password, safe='')}@{HOST}:{port}"
    url = f"{untrusted}?ssl_ca_certs={certificates.authority}"
    with RedisServer(tmp_path / "redis", options=options):
        assert completes_on_the_workflow_path(cluster, {"REDIS_URL": url})
        assert cluster.run("flags", "kill", "chat", env={"REDIS_URL": url}).wait(60) == 0
        assert await doctor_says("redis", {"REDIS_URL": url}) == "ok"
        for wrong in (untrusted, url.replace("://:", "://:x"), url.replace(HOST, "localhost")):
            assert await doctor_says("redis", {"REDIS_URL": wrong}) == "fail"


async def test_temporal_gets_the_api_key_and_client_certificate(
    cluster, certificates, nginx, temporal_address, doctor_says
):
    address = nginx(
        f"""
        ssl_certificate {certificates.certificate}; ssl_certificate_key {certificates.key};
        ssl_client_certificate {certificates.authority}; ssl_verify_client on;
        location / {{
            if ($http_authorization != "Bearer the-key") {{ return 401; }}
            grpc_pass grpc://{temporal_address};
        }}
        """,
        listen="ssl http2",
    )
    server = {"TEMPORAL_ADDRESS": address, "TEMPORAL_TLS_SERVER_CA_CERT_PATH": certificates.authority}
    key = {"TEMPORAL_API_KEY": "the-key"}
    client = {
        "TEMPORAL_TLS_CLIENT_CERT_PATH": certificates.certificate,
        "TEMPORAL_TLS_CLIENT_KEY_PATH": certificates.key,
    }
    assert completes_on_the_workflow_path(cluster, server | key | client)
    for incomplete in (server | key, server | client):
        assert await doctor_says("temporal", incomplete) == "fail"


def qstash_signature(url, body):
    digest = base64.urlsafe_b64encode(hashlib.sha256(body).digest()).decode()
    now = int(time.time())
    claims = {"iss": "Upstash", "sub": url, "iat": now, "nbf": now, "exp": now + 300, "jti": "one", "body": digest}
    return {"Upstash-Signature": jwt.encode(claims, SIGNING_KEY), "Content-Type": "application/json"}


@pytest.fixture
def behind_nginx(cluster, nginx):
    """Starts a gateway behind the manual's own nginx block, and gives its public address."""

    def start(env):
        block = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)[1]
        port = free_port()
        public = f"http://{nginx(block.replace(':8000', f':{port}'))}/agents"
        cluster.serve(port=port, env=env | {"TURNKEEP_PUBLIC_URL": public})
        return public

    return start


def test_a_large_turn_streams_and_resumes_behind_nginx(behind_nginx):
    hold = Hold()
    turn = TURN | {"messages": [{"role": "user", "content": "long " * 400_000}]}
    with ScriptedModel([Reply("Before", hold, " after")]) as model:
        public = behind_nginx(model.environment)
        with httpx2.Client(base_url=public, headers=as_user("ada"), timeout=60) as http:
            # The model is held, so these bytes arrive only if nginx does not buffer.
            with http.stream("POST", "/api/claude", json=turn) as answer:
                seen, chunks = b"", answer.iter_bytes()
                while not (b"Before" in seen and seen.endswith(b"\n\n")):
                    seen += next(chunks)
            hold.release()
            last = re.findall(rb"^id: (\d+)$", seen, re.MULTILINE)[-1]
            rest = http.get("/api/claude/runs/turn/stream", headers={"Last-Event-ID": last}).content
            whole = http.get("/api/claude/runs/turn/stream").content

    def frames(stream):
        return re.findall(rb"^id: .*\nevent: .*\ndata: .*$", stream, re.MULTILINE)

    assert b"after" in rest
    assert b'"status":"completed"' in rest
    assert frames(seen + rest) == frames(whole)


def test_a_signature_covers_the_public_address_with_its_prefix(behind_nginx):
    with ScriptedModel() as model:
        keys = {"QSTASH_CURRENT_SIGNING_KEY": SIGNING_KEY, "QSTASH_NEXT_SIGNING_KEY": INTERNAL_TOKEN}
        url = behind_nginx(model.environment | keys) + "/api/radar/run"
        body = json.dumps({"radar_id": "r", "user_id": "ada", "prompt": "Up?", "execution_id": "e"}).encode()
        statuses = [
            httpx2.post(url, content=body, headers=qstash_signature(signed_for, body), timeout=60).status_code
            for signed_for in (url.replace("/agents", ""), url)
        ]
    assert statuses == [401, 202]
