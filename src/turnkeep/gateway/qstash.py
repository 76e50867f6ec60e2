"""Verifying QStash's deliveries, and answering in its terms."""

import base64
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import jwt
from fastapi import Request, Response

from turnkeep.contracts.errors import Refusal
from turnkeep.gateway.bodies import read_body
from turnkeep.gateway.errors import refusal_response

LEEWAY_SECONDS = 60
DO_NOT_RETRY = 489
HOPELESS = ("invalid_request", "invalid_json", "body_too_large", "callback_rejected")
LONGEST_WAIT_SECONDS = 3600

_REASONS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "The signature has expired.",
    jwt.ImmatureSignatureError: "The signature is not valid yet.",
}


@dataclass(frozen=True, slots=True)
class QStash:
    keys: Sequence[str] = field(repr=False)
    public_url: str

    async def signed_body(self, request: Request, route: str) -> bytes:
        """The signature is checked first, so that a stranger cannot make the gateway read a large body."""
        claims = self._claims(request.headers.get("upstash-signature", "").strip())
        query = request.scope["query_string"].decode("latin-1")
        expected = self.public_url.rstrip("/") + route + (f"?{query}" if query else "")
        if claims["sub"] != expected:
            raise _unauthorized(f"The signature is for another URL than {expected}. Check TURNKEEP_PUBLIC_URL.")
        body = await read_body(request)
        digest = base64.urlsafe_b64encode(hashlib.sha256(body).digest()).decode()
        if str(claims["body"]).rstrip("=") != digest.rstrip("="):
            raise _unauthorized("The signature is for another body.")
        return body

    def _claims(self, signature: str) -> dict[str, object]:
        if not signature:
            raise _unauthorized("This route needs QStash's Upstash-Signature header.")
        for key in self.keys:
            try:
                return jwt.decode(
                    signature,
                    key,
                    algorithms=["HS256"],
                    issuer="Upstash",
                    leeway=LEEWAY_SECONDS,
                    options={"require": ["iss", "sub", "exp", "nbf", "body"]},
                )
            except jwt.InvalidSignatureError:
                continue
            except jwt.PyJWTError as error:
                raise _unauthorized(_REASONS.get(type(error), "The signature is not one of QStash's.")) from None
        raise _unauthorized("The signature fits neither QSTASH_CURRENT_SIGNING_KEY nor QSTASH_NEXT_SIGNING_KEY.")


def qstash_refusal(request: Request, refusal: Refusal) -> Response:
    if refusal.code in HOPELESS:
        return refusal_response(refusal, DO_NOT_RETRY, {"Upstash-NonRetryable-Error": "true"})
    retried = request.headers.get("upstash-retried", "")
    if refusal.retry_after is not None and retried.isdecimal() and len(retried) < 3:
        # Retry-After replaces QStash's backoff, so a shorter one would use up its few retries within one outage.
        backoff = min(math.exp(2.5 * (int(retried) + 1)), LONGEST_WAIT_SECONDS)
        refusal.retry_after = max(refusal.retry_after, backoff)
    return refusal_response(refusal)


def _unauthorized(message: str) -> Refusal:
    return Refusal("unauthorized", message)
