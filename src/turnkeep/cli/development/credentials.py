"""Tokens and keys for local work."""

import base64
import secrets
import time
from collections.abc import Mapping
from pathlib import Path

import jwt

from turnkeep.cli.environment import read_variables, write_variables

USER = "dev-user"
USER_TOKEN_SECONDS = 30 * 24 * 3600

_RANDOM = (
    "INTERNAL_API_TOKEN",
    "TURNKEEP_OPERATOR_TOKEN",
    "TURNKEEP_JWT_SECRET",
    "QSTASH_CURRENT_SIGNING_KEY",
    "QSTASH_NEXT_SIGNING_KEY",
)


def kept_credentials(path: Path) -> dict[str, str]:
    """Made once, so that open pages and saved commands work after a restart."""
    fresh = {name: secrets.token_hex(20) for name in _RANDOM}
    fresh["TURNKEEP_CALLBACK_SECRET"] = f"whsec_{base64.b64encode(secrets.token_bytes(24)).decode()}"
    credentials = fresh | read_variables(path)
    write_variables(path, credentials)
    return credentials


def user_token(variables: Mapping[str, str]) -> str:
    """A JWT that a gateway with these settings accepts."""
    claims: dict[str, object] = {"sub": USER, "exp": int(time.time()) + USER_TOKEN_SECONDS}
    for claim, setting in (("iss", "ISSUER"), ("aud", "AUDIENCE"), ("azp", "AUTHORIZED_PARTIES")):
        if accepted := variables.get(f"TURNKEEP_JWT_{setting}", "").replace(",", " ").split():
            claims[claim] = accepted[0]
    return jwt.encode(claims, variables["TURNKEEP_JWT_SECRET"].strip())
