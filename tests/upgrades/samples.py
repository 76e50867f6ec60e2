"""Redis's contents and workflow histories as readable JSON, and back."""

import base64
import json
import re
import time
from pathlib import Path

from temporalio.client import WorkflowHistory

DEPLOYMENT = "sample"
RELEASES = sorted(path for path in Path(__file__).parent.glob("v*") if path.is_dir())
DAY = 86_400

_JSON_PAYLOAD = {"encoding": base64.b64encode(b"json/plain").decode()}
_TIME = re.compile(r"(?<![\w.])\d{10}(\d{3})?(?![\da-z])")
_BUCKET = re.compile(r"(\{canary-[^}]+\}:(\d+):)(\d+)$")


def dump_redis(redis):
    """`redis` decodes its replies."""
    readers = {
        "string": redis.get,
        "hash": lambda key: dict(sorted(redis.hgetall(key).items())),
        "list": lambda key: redis.lrange(key, 0, -1),
        "set": lambda key: sorted(redis.smembers(key)),
        "zset": lambda key: dict(redis.zrange(key, 0, -1, withscores=True)),
        "stream": lambda key: dict(redis.xrange(key)),
    }
    found = {key: (redis.type(key), redis.ttl(key)) for key in sorted(redis.keys())}
    keys = {
        key: {"type": kind, "ttl": ttl if ttl >= 0 else None, "value": value}
        for key, (kind, ttl) in found.items()
        if kind != "none" and (value := readers[kind](key))
    }
    return {"recorded_at": int(time.time()), "keys": keys}


def load_redis(redis, release, deployment):
    """As if it had been stored a moment ago, by this deployment."""
    text = (release / "redis.json").read_text().replace(f"turnkeep:{DEPLOYMENT}:", f"turnkeep:{deployment}:")
    then = json.loads(text)["recorded_at"]
    elapsed = int(time.time()) - then

    def moved(match):
        unit = 1000 if match[1] else 1
        return str(int(match[0]) + elapsed * unit) if abs(int(match[0]) / unit - then) < 60 * DAY else match[0]

    writers = {
        "string": redis.set,
        "hash": lambda key, value: redis.hset(key, mapping=value),
        "list": lambda key, value: redis.rpush(key, *value),
        "set": lambda key, value: redis.sadd(key, *value),
        "zset": redis.zadd,
        "stream": lambda key, value: [redis.xadd(key, fields, entry) for entry, fields in value.items()],
    }
    for key, stored in json.loads(_TIME.sub(moved, text))["keys"].items():
        key = _BUCKET.sub(lambda match: f"{match[1]}{int(match[3]) - int(match[3]) % int(match[2])}", key)
        writers[stored["type"]](key, stored["value"])
        if stored["ttl"] is not None:
            redis.expire(key, stored["ttl"] + 1)


def dump_history(history):
    def opened(part):
        if part.get("metadata") == _JSON_PAYLOAD:
            return {"json": json.loads(base64.b64decode(part["data"]))}
        return part

    return {"workflowId": history.workflow_id} | json.loads(history.to_json(), object_hook=opened)


def load_history(path):
    def closed(part):
        if part.keys() == {"json"}:
            return {"metadata": _JSON_PAYLOAD, "data": base64.b64encode(json.dumps(part["json"]).encode()).decode()}
        return part

    stored = json.loads(path.read_text(), object_hook=closed)
    return WorkflowHistory.from_json(stored.pop("workflowId"), stored)
