"""Redis and Temporal, as the settings describe them."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial

from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import GrpcCompression

from turnkeep.bootstrap.settings.core import CoreSettings
from turnkeep.bootstrap.settings.runs import RunSettings
from turnkeep.contracts.errors import SetupError
from turnkeep.dispatch.temporal import Temporal
from turnkeep.store.database import Lifetimes
from turnkeep.store.opened import Store, open_store

LOCAL_TEMPORAL = "127.0.0.1:7233"


def temporal_link(core: CoreSettings) -> Temporal:
    """Address, namespace, API key and TLS come from the SDK's own variables. It connects on first use."""
    try:
        config = ClientConfig.load_client_connect_config()
    except (RuntimeError, OSError, ValueError) as error:
        raise SetupError(f"Bad TEMPORAL_* settings: {error}") from None
    config["target_host"] = config.get("target_host", "").strip().removeprefix("http://") or LOCAL_TEMPORAL
    # Payloads are mostly ids, and compressing them costs both ends more than it saves.
    connect = partial(
        Client.connect,
        **config,
        data_converter=pydantic_data_converter,
        runtime=_runtime(),
        grpc_compression=GrpcCompression.NONE,
    )
    return Temporal(connect, core.deployment)


@cache
def _runtime() -> Runtime:
    """The SDK's core would print its own logs, in colour and not as JSON."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio.core"), append_log_fields_to_message=False)
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(LoggingConfig.default.filter, forwarding)))


@asynccontextmanager
async def configured_store(core: CoreSettings, runs: RunSettings) -> AsyncIterator[Store]:
    lifetimes = Lifetimes(
        frames=runs.frames_ttl_seconds,
        run=runs.run_ttl_seconds,
        approval=runs.approval_ttl_seconds,
        conversation=runs.conversation_ttl_seconds,
    )
    async with open_store(core.redis_url, core.deployment, lifetimes) as store:
        yield store
