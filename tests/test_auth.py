import asyncio
import json
import os
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from pydantic import ValidationError
from starlette.requests import Request

from tests.support import INTERNAL_TOKEN, JWT_SECRET, OPERATOR_TOKEN, Reply, async_wait_until, user_token
from turnkeep.bootstrap.settings.auth import AuthSettings
from turnkeep.contracts.errors import Refusal, SetupError
from turnkeep.gateway.auth import Authenticator, Caller, UserTokens
from turnkeep.gateway.jwks import SigningKeys

KEYS = {"RS256": rsa.generate_private_key(65537, 2048), "ES256": ec.generate_private_key(ec.SECP256R1())}
EVERY_CREDENTIAL = {
    "INTERNAL_API_TOKEN": f" {INTERNAL_TOKEN}\n",
    "TURNKEEP_OPERATOR_TOKEN": OPERATOR_TOKEN,
    "TURNKEEP_JWT_SECRET": JWT_SECRET,
}


@pytest.fixture
def settings(monkeypatch):
    def read(**env):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", env)
            return AuthSettings()

    return read


def request(token=None, user=None):
    headers = [(b"authorization", f"bearer {token}".encode())] if token is not None else []
    return Request({"type": "http", "headers": headers + ([(b"x-user-id", user)] if user is not None else [])})


def published(*algorithms):
    def public(name):
        return json.loads(jwt.get_algorithm_by_name(name).to_jwk(KEYS[name].public_key())) | {"kid": name}

    return Reply(body={"keys": [public(name) for name in algorithms]})


def signed(algorithm="RS256", kid=None, **claims):
    claims = {"sub": "ada", "exp": time.time() + 600, **claims}
    return request(jwt.encode(claims, KEYS[algorithm], algorithm, headers={"kid": kid or algorithm}))


def trusting(recorder, **timing):
    return Authenticator(user_tokens=UserTokens(keys=SigningKeys(recorder.url, **timing)))


async def outcome(auth, sent):
    try:
        return (await auth.caller(sent)).user_id
    except Refusal as refusal:
        return refusal.code


async def test_only_the_internal_token_may_name_a_user(settings):
    auth = settings(**EVERY_CREDENTIAL).authenticator()
    assert await auth.caller(request(INTERNAL_TOKEN, "zoë".encode())) == Caller("zoë", {}, True)
    assert await auth.caller(request(INTERNAL_TOKEN)) == Caller(None, {}, True)
    caller = await auth.caller(request(user_token("ada", plan="pro", aud="authenticated"), b"grace"))
    assert (caller.user_id, caller.claims["plan"], caller.internal) == ("ada", "pro", False)


@pytest.mark.parametrize("user", [b"", b"a" * 257, b"tab\there", b"\xff\xfe"])
async def test_an_odd_user_id_is_refused(settings, user):
    auth = settings(**EVERY_CREDENTIAL).authenticator()
    assert await outcome(auth, request(INTERNAL_TOKEN, user)) == "invalid_request"


@pytest.mark.parametrize(
    "token",
    [
        pytest.param(None, id="absent"),
        pytest.param("", id="empty"),
        pytest.param("é.é.é", id="not ascii"),
        pytest.param(OPERATOR_TOKEN, id="operator"),
        pytest.param(user_token("ada", exp=1), id="expired"),
        pytest.param(user_token(7), id="numeric sub"),
        pytest.param(jwt.encode({"sub": "ada"}, JWT_SECRET), id="no expiry"),
        pytest.param(jwt.encode({"exp": 2**32}, JWT_SECRET), id="no sub"),
        pytest.param(jwt.encode({"sub": "ada", "exp": 2**32}, JWT_SECRET[::-1]), id="another secret"),
        pytest.param(jwt.encode({"sub": "ada", "exp": 2**32}, None, "none"), id="unsigned"),
    ],
)
async def test_a_bad_token_is_unauthorized(settings, token):
    assert await outcome(settings(**EVERY_CREDENTIAL).authenticator(), request(token)) == "unauthorized"


@pytest.mark.parametrize(("route", "right"), [("internal", INTERNAL_TOKEN), ("operator", OPERATOR_TOKEN)])
def test_a_route_opens_to_its_own_token_and_is_closed_without_one(settings, route, right):
    configured, bare = (getattr(settings(**env).authenticator(), route) for env in (EVERY_CREDENTIAL, {}))
    configured(request(right))
    for token in {None, "", INTERNAL_TOKEN, OPERATOR_TOKEN, user_token("ada")}:
        for check in [bare] if token == right else [bare, configured]:
            with pytest.raises(Refusal, match="bearer token"):
                check(request(token))


async def test_issuer_audience_and_party_are_checked(settings, recorder):
    recorder.reply = published("RS256", "ES256")
    auth = settings(
        TURNKEEP_JWKS_URL=recorder.url,
        TURNKEEP_JWT_ISSUER="https://id.example",
        TURNKEEP_JWT_AUDIENCE="web, mobile",
        TURNKEEP_JWT_AUTHORIZED_PARTIES="https://app.example",
    ).authenticator()
    right = {"iss": "https://id.example", "aud": "mobile", "azp": "https://app.example"}
    assert [await outcome(auth, signed(name, **right)) for name in KEYS] == ["ada", "ada"]
    for claim in right:
        assert await outcome(auth, signed(**right | {claim: "https://id"})) == "unauthorized"
        assert await outcome(auth, signed(**{k: v for k, v in right.items() if k != claim})) == "unauthorized"
    assert len(recorder.requests) == 1


async def test_a_providers_keys_accept_no_other_audience_or_algorithm(recorder):
    recorder.reply = published("RS256")
    auth = trusting(recorder)
    assert await outcome(auth, signed()) == "ada"
    for sent in (signed(aud="another-app"), signed("ES256", kid="RS256"), request(user_token("ada"))):
        assert await outcome(auth, sent) == "unauthorized"


async def test_many_unknown_keys_cause_one_fetch(recorder):
    recorder.reply = published("RS256")
    auth = trusting(recorder, cooldown=600, timeout=30)
    for _ in range(2):
        outcomes = await asyncio.gather(*(outcome(auth, signed("ES256", kid=f"k{n}")) for n in range(50)))
        assert set(outcomes) == {"unauthorized"}
    assert len(recorder.requests) == 1


async def test_a_new_key_is_picked_up_and_a_withdrawn_one_dropped(recorder):
    recorder.script(published("RS256"))
    recorder.reply = published("ES256")
    auth = trusting(recorder, cooldown=0)
    assert [await outcome(auth, signed(name)) for name in ("RS256", "ES256", "RS256")] == ["ada", "ada", "unauthorized"]


async def test_a_hung_provider_is_retryable_and_holds_up_no_known_key(recorder):
    recorder.reply = published("RS256")
    auth = trusting(recorder, timeout=1, cooldown=0, fresh_for=0)
    assert await outcome(auth, signed()) == "ada"
    recorder.hang()
    assert await outcome(auth, signed()) == "ada"
    with pytest.raises(Refusal) as refused:
        await auth.caller(signed("ES256"))
    assert (refused.value.code, refused.value.retryable) == ("auth_unavailable", True)
    recorder.reply = published("ES256")
    recorder.release()

    async def recovered():
        return await outcome(auth, signed("ES256")) == "ada"

    await async_wait_until(recovered)


async def test_old_keys_are_not_trusted_for_ever(recorder):
    recorder.script(published("RS256"), Reply(body=b"<html>"))
    auth = trusting(recorder, cooldown=0, usable_for=0)
    assert [await outcome(auth, signed()) for _ in range(2)] == ["ada", "auth_unavailable"]


async def test_a_host_app_replaces_user_authentication(settings):
    async def from_session(sent):
        return Caller("session-user" if "authorization" not in sent.headers else None)

    auth = settings(**EVERY_CREDENTIAL).authenticator(from_session)
    assert await outcome(auth, request()) == "session-user"
    assert await outcome(auth, request(user_token("ada"))) == "unauthorized"
    assert await outcome(auth, request(INTERNAL_TOKEN, b"grace")) == "grace"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("INTERNAL_API_TOKEN", "hunter2"),
        ("INTERNAL_API_TOKEN", "please-change-me-before-going-live"),
        ("TURNKEEP_OPERATOR_TOKEN", "a" * 64),
        ("TURNKEEP_JWT_SECRET", "0123456789abcdefghij"),
        ("TURNKEEP_JWKS_URL", "http://id.example/keys"),
    ],
)
def test_a_weak_credential_is_refused_and_not_echoed(settings, name, value):
    with pytest.raises(ValidationError) as refused:
        settings(**{name: value})
    assert value not in str(refused.value)


def test_an_operator_token_alone_is_no_way_in(settings):
    with pytest.raises(SetupError, match="INTERNAL_API_TOKEN"):
        settings(TURNKEEP_OPERATOR_TOKEN=OPERATOR_TOKEN).require_a_way_in()
    settings(TURNKEEP_JWT_SECRET=JWT_SECRET).require_a_way_in()
