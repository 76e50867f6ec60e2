"""The variables and credentials that tests run with."""

import os
import time

import jwt

INTERNAL_TOKEN = "internal-token-for-tests-0123456789"
OPERATOR_TOKEN = "operator-token-for-tests-0123456789"
JWT_SECRET = "jwt-secret-for-tests-0123456789-abcdefghij"

AMBIENT = (
    *("ANTHROPIC_", "AWS_", "TURNKEEP_", "TEMPORAL_", "WORKFLOW_DISPATCH_", "REDIS_URL", "INTERNAL_API_TOKEN"),
    *("POSTHOG_", "SENTRY_", "SLACK_", "QSTASH_", "OTEL_"),
)
KEPT = ("TURNKEEP_RECORDINGS",)
KEPT_WHEN_LIVE = ("TURNKEEP_LIVE", "ANTHROPIC_", "AWS_")


def isolate(env):
    """Remove every variable that could point a test at something real."""
    live = env.get("TURNKEEP_LIVE") == "1"
    kept = KEPT + KEPT_WHEN_LIVE if live else KEPT
    for name in list(env):
        if name.startswith(AMBIENT) and not name.startswith(kept):
            del env[name]
    env["AWS_EC2_METADATA_DISABLED"] = "true"
    env["TEMPORAL_CONFIG_FILE"] = os.devnull
    if not live:
        env["AWS_CONFIG_FILE"] = env["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
    return env


def user_token(user_id, **claims):
    return jwt.encode({"sub": user_id, "exp": int(time.time()) + 3600, **claims}, JWT_SECRET)


def as_user(user_id):
    """Headers of the back end acting for a user."""
    return {"Authorization": f"Bearer {INTERNAL_TOKEN}", "X-User-Id": user_id}
