"""Every user's runs, behind the operator token. A run is named in the query, where proxies leave slashes alone."""

from collections.abc import Sequence
from typing import Annotated

import structlog
from fastapi import APIRouter, Query

from turnkeep.contracts.dispatch import Path
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.outcomes import Status
from turnkeep.gateway.auth import Authenticator, checked_user_id
from turnkeep.gateway.operator import guarded
from turnkeep.runs.desk.actions import WorkflowLink, cancel_run, show_run
from turnkeep.runs.desk.listing import LARGEST_PAGE, Filter, list_runs
from turnkeep.runs.desk.lookup import find_run
from turnkeep.runs.ending import Ender
from turnkeep.store.opened import Store

log = structlog.get_logger()


def operator_runs_router(
    auth: Authenticator, surfaces: Sequence[str], store: Store, ender: Ender, link: WorkflowLink
) -> APIRouter:
    router = guarded(auth, "/api/operator/runs")

    @router.get("")
    async def list_all_runs(
        surface: str | None = None,
        status: Status | None = None,
        path: Path | None = None,
        user_id: str | None = None,
        limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 50,
        cursor: str | None = None,
    ) -> Json:
        """Chat turns and jobs, newest first. While `next` is set there may be more, even after a short page."""
        if surface and surface not in surfaces:
            raise Refusal("not_found", f"There is no such surface. This app has {', '.join(surfaces)}.")
        wanted = Filter(status, path, checked_user_id(user_id) if user_id else None)
        return await list_runs(store, [surface] if surface else surfaces, wanted, limit, cursor)

    @router.get("/show")
    async def show_any_run(run: str, text: bool = False) -> Json:
        """A run's record and timeline. `text` adds what the user, the model and tools wrote."""
        record = await find_run(store, surfaces, run)
        if text:
            log.info("operator_read_text", surface=record.ref.surface, run_id=record.ref.run_id)
        return await show_run(store, record, link, with_text=text)

    @router.post("/cancel")
    async def cancel_any_run(run: str) -> Json:
        """Stop a run. `changed` is false if it had already ended."""
        record = await find_run(store, surfaces, run)
        log.info("operator_cancelled", surface=record.ref.surface, run_id=record.ref.run_id)
        return await cancel_run(record, ender.end)

    return router
