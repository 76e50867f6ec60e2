"""Builds each job's queue and deliverer."""

from typing import Any

import httpx2

from turnkeep.app import Job
from turnkeep.bootstrap.settings.jobs import JobSettings, SharedJobSettings
from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.tasks import Tasks
from turnkeep.contracts.telemetry import Telemetry
from turnkeep.dispatch.temporal import Temporal
from turnkeep.runs.jobs.callbacks import Receiver
from turnkeep.runs.jobs.delivery import Deliverer
from turnkeep.runs.jobs.queue import SlotQueue
from turnkeep.runs.jobs.sigv4 import AwsSigner
from turnkeep.store.opened import Store
from turnkeep.store.slots import Slots
from turnkeep.store.undelivered import Undelivered


def receiver_of(job: str, own: JobSettings, shared: SharedJobSettings) -> Receiver | None:
    url = own.callback_url or shared.callback_url
    if url is None:
        return None
    if shared.callback_secret is None:
        raise SetupError(f"Job {job!r} has a callback URL, so TURNKEEP_CALLBACK_SECRET must hold a whsec_ key.")
    token = own.callback_token.get_secret_value() if own.callback_token else None
    aws = AwsSigner(own.callback_aws_region, own.callback_aws_service) if own.callback_aws_region else None
    return Receiver(str(url), shared.callback_secret.get_secret_value(), token, aws)


def build_deliverer(
    job: Job,
    own: JobSettings,
    shared: SharedJobSettings,
    *,
    resources: Any,
    http: httpx2.AsyncClient,
    store: Store,
    temporal: Temporal,
    telemetry: Telemetry,
    background: Tasks,
) -> Deliverer:
    queue = SlotQueue(Slots(store.database, job.name, own.concurrency), store.runs, temporal.grant_slot, background)
    undelivered = Undelivered(store.database, job.name)
    return Deliverer(
        job, resources, receiver_of(job.name, own, shared), http, store.runs, undelivered, queue, telemetry
    )
