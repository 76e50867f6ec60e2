"""The operator API and `/metrics`, behind the operator token."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Annotated, Any, Literal, Protocol

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.flags.rules import OFF, Rule
from turnkeep.flags.switchboard import Switchboard
from turnkeep.gateway.auth import Authenticator, checked_user_id
from turnkeep.store.alerts import AlertStore

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Reports(Protocol):
    async def report(self, surface: str, window: str) -> Json: ...
    async def series(self, surface: str, window: str) -> Json: ...


class RolloutControls(Protocol):
    async def status(self, surface: str) -> Json: ...
    async def start(self, surface: str, *, actor: str, reason: str, plan: Mapping[str, Any]) -> None: ...
    async def control(self, surface: str, action: str, *, actor: str, reason: str) -> None: ...


class Note(BaseModel):
    """For the audit trail."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    actor: str = Field("operator", min_length=1, max_length=100)
    reason: str = Field("", max_length=500)

    def signed(self) -> dict[str, str]:
        # Operators share a token, so the name is only their word. The suffix keeps it from passing for the canary's.
        return {"actor": f"{self.actor} (API)", "reason": self.reason}


class NewOverride(Note):
    value: str = Field(max_length=100, examples=["off", "internal", "25"])


class NewRollout(Note):
    stages: list[str] | None = Field(None, max_length=20, examples=[["internal", "5", "25", "100"]])
    baseline: str | None = Field(None, examples=["7d"])
    hold: str | None = Field(None, examples=["3d"])
    bake: str | None = Field(None, examples=["14d"])
    min_runs: int | None = Field(None, ge=1, le=10**9)
    margins: dict[str, float] | None = None


def guarded(auth: Authenticator, prefix: str = "") -> APIRouter:
    async def operator_only(request: Request, response: Response) -> None:
        auth.operator(request)
        response.headers["Cache-Control"] = "no-store"

    return APIRouter(prefix=prefix, tags=["operator"], dependencies=[Depends(operator_only)])


def metrics_router(auth: Authenticator, render: Callable[[], bytes]) -> APIRouter:
    router = guarded(auth)

    @router.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """This process's metrics, for Prometheus."""
        return Response(render(), media_type=METRICS_TYPE)

    return router


def operator_router(
    auth: Authenticator,
    surfaces: Sequence[str],
    *,
    about: Json,
    switchboard: Switchboard,
    posthog: Callable[[str, str], Awaitable[bool | None]] | None,
    reports: Reports,
    rollouts: RolloutControls,
    alerts: AlertStore,
) -> APIRouter:
    router = guarded(auth, "/api/operator")

    async def known(surface: str) -> str:
        if surface not in surfaces:
            raise Refusal("not_found", f"There is no such surface. This app has {', '.join(surfaces)}.")
        return surface

    served = Depends(known)

    async def change(surface: str, rule: Rule | None, note: Note | None) -> Json:
        await switchboard.set(surface, rule, **(note or Note()).signed())
        return (await switchboard.status([surface]))[0]

    @router.get("/surfaces")
    async def list_surfaces() -> Json:
        """Each surface's path and source, and what each live gateway sees."""
        return {**about, "now": time.time(), "surfaces": await switchboard.status(surfaces)}

    @router.put("/surfaces/{surface}/override")
    async def set_override(body: NewOverride, surface: str = served) -> Json:
        """Set the override key. This pauses a rollout."""
        return await change(surface, Rule.require(body.value), body)

    @router.delete("/surfaces/{surface}/override")
    async def clear_override(note: Note | None = None, surface: str = served) -> Json:
        """Delete the override key, so that the later layers decide."""
        return await change(surface, None, note)

    @router.post("/surfaces/{surface}/kill")
    async def kill(note: Note | None = None, surface: str = served) -> Json:
        """Send all new work inline."""
        return await change(surface, OFF, note)

    @router.get("/surfaces/{surface}/explain")
    async def explain(user_id: str, surface: str = served) -> Json:
        """The path that one user gets, and why."""
        return await switchboard.explain(surface, checked_user_id(user_id), posthog)

    @router.get("/surfaces/{surface}/report")
    async def report(window: str = "24h", surface: str = served) -> Json:
        """Figures by path over the window, with the gates and the rollout."""
        return {**await reports.report(surface, window), **await rollouts.status(surface)}

    @router.get("/surfaces/{surface}/series")
    async def series(window: str = "1h", surface: str = served) -> Json:
        """The same figures for each time bucket."""
        return await reports.series(surface, window)

    @router.get("/surfaces/{surface}/rollout")
    async def rollout(surface: str = served) -> Json:
        """The rollout's state and its gates."""
        return await rollouts.status(surface)

    @router.post("/surfaces/{surface}/rollout/start")
    async def start_rollout(body: NewRollout | None = None, surface: str = served) -> Json:
        """Begin a rollout, or resume a paused one."""
        body = body or NewRollout()
        plan = body.model_dump(exclude={"actor", "reason"}, exclude_none=True)
        await rollouts.start(surface, plan=plan, **body.signed())
        return await rollouts.status(surface)

    @router.post("/surfaces/{surface}/rollout/{action}")
    async def control_rollout(
        action: Literal["pause", "resume", "promote", "abort"], note: Note | None = None, surface: str = served
    ) -> Json:
        """Steer the rollout that is under way."""
        await rollouts.control(surface, action, **(note or Note()).signed())
        return await rollouts.status(surface)

    @router.get("/alerts")
    async def list_alerts() -> Json:
        """The latest episodes, newest first."""
        now = time.time()
        return {"alerts": [{**asdict(alert), "active": alert.ends_at > now} for alert in await alerts.recent()]}

    @router.get("/audit")
    async def audit(surface: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Json:
        """Changes to the override keys and rollouts, newest first."""
        return {"entries": await switchboard.history([await known(surface)] if surface else surfaces, limit)}

    return router
