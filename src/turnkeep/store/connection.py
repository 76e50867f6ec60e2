"""Connections to Redis."""

from collections.abc import Iterator
from contextlib import contextmanager

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis

from turnkeep.contracts.errors import StoreUnavailable

POOL_SIZE = 4
TIMEOUT_SECONDS = 2.0

PASSING_ERRORS = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
    exceptions.MasterDownError,
    OSError,
)


def open_redis(url: str) -> Redis:
    """A small pool with RESP2 replies in bytes. It never retries: only the caller knows whether that is safe."""
    pool = BlockingConnectionPool.from_url(
        url,
        max_connections=POOL_SIZE,
        timeout=TIMEOUT_SECONDS,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        socket_keepalive=True,
        protocol=2,
    )
    return Redis.from_pool(pool)


@contextmanager
def reaching_redis() -> Iterator[None]:
    """Turn the errors that waiting can cure into `StoreUnavailable`."""
    try:
        yield
    except PASSING_ERRORS as error:
        raise StoreUnavailable(type(error).__name__) from error
