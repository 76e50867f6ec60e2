"""What a sender, a model and a receiver of jobs need."""

import base64
import hashlib
import json
import time
import uuid

import jwt

CURRENT_KEY = "sig_current_0123456789abcdefghijklmnop"
NEXT_KEY = "sig_next_0123456789abcdefghijklmnopqrs"
PUBLIC_URL = "https://agents.example.com"
CALLBACK_SECRET = "whsec_" + base64.b64encode(b"a callback key for the tests....").decode()

JOB_ENV = {
    "QSTASH_CURRENT_SIGNING_KEY": CURRENT_KEY,
    "QSTASH_NEXT_SIGNING_KEY": NEXT_KEY,
    "TURNKEEP_PUBLIC_URL": PUBLIC_URL,
    "TURNKEEP_CALLBACK_SECRET": CALLBACK_SECRET,
}

RESULT = {"sendAlert": True, "triggerMet": True, "confidence": 0.9, "summary": "Down 6%."}
ANSWER = json.dumps(RESULT)


def radar(**changes):
    """A radar's body. A field that is given as None is left out."""
    body = {"radar_id": "r1", "user_id": "ada", "prompt": "Down 5%?", "execution_id": "e1"} | changes
    return {name: value for name, value in body.items() if value is not None}


def signature(body, url=f"{PUBLIC_URL}/api/radar/run", *, key=CURRENT_KEY, padded=True, age=0, **claims):
    digest, now = base64.urlsafe_b64encode(hashlib.sha256(body).digest()).decode(), int(time.time()) - age
    usual = {"iss": "Upstash", "sub": url, "iat": now, "nbf": now, "exp": now + 300, "jti": uuid.uuid4().hex}
    return jwt.encode(usual | {"body": digest if padded else digest.rstrip("=")} | claims, key)
