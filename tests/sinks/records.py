from turnkeep.contracts.telemetry import Completed, Scope
from turnkeep.contracts.usage import Usage


def scope(path="workflow", user="ann", surface="chat", **ids):
    return Scope(surface, user, dispatch_path=path, dispatch_source="redis-override", **ids)


def completed(where=None, status="completed", duration_ms=2000, usage=None, **rest):
    return Completed(where or scope(), status, duration_ms, "claude-sonnet-5-6", usage or Usage(200, 100, 800), **rest)
