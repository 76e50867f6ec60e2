"""What operators do with the override keys. The command line and the operator API share it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict

from turnkeep.contracts.dispatch import Source
from turnkeep.contracts.errors import Refusal
from turnkeep.contracts.jsonio import Json
from turnkeep.flags.resolver import Resolver
from turnkeep.flags.rules import EVERYONE, OFF, Rule, bucket
from turnkeep.flags.watcher import read_overrides
from turnkeep.store.fleet import FleetStore, GatewayView
from turnkeep.store.keys import override
from turnkeep.store.overrides import OverrideStore


class Switchboard:
    def __init__(self, overrides: OverrideStore, fleet: FleetStore) -> None:
        self._overrides = overrides
        self._fleet = fleet

    async def served(self) -> list[str]:
        """The surfaces of the live gateways."""
        return list(dict.fromkeys(surface for view in await self._fleet.live() for surface in view.surfaces))

    async def set(self, surface: str, rule: Rule | None, *, actor: str, reason: str) -> None:
        """None clears the key."""
        action = "clear" if rule is None else "kill" if rule == OFF else "set"
        await self._overrides.write(surface, str(rule) if rule else None, actor=actor, action=action, reason=reason)

    async def status(self, surfaces: Sequence[str]) -> list[Json]:
        views = await self._fleet.live()
        statuses = []
        for surface, reading in (await read_overrides(self._overrides, surfaces)).items():
            gateways = [_seen_by(view, surface) for view in views if surface in view.surfaces]
            if reading.rule:
                effect = _effect(reading.rule, "redis-override")
            else:
                view = next((view for view in views if surface in view.surfaces), None)
                effect = _without_override(view, surface) if view else _effect(None, None)
            statuses.append(
                {
                    "surface": surface,
                    "key": override(surface),
                    "value": reading.value,
                    "valid": reading.fault is None,
                    **effect,
                    "agreed": all(effect.items() <= gateway.items() for gateway in gateways),
                    "gateways": gateways,
                }
            )
        return statuses

    async def explain(
        self, surface: str, user_id: str, posthog: Callable[[str, str], Awaitable[bool | None]] | None
    ) -> Json:
        """Walk the chain with a live gateway's settings, which may not be the caller's."""
        view = next((view for view in await self._fleet.live() if surface in view.surfaces), None)
        if view is None:
            raise Refusal("not_found", f"No live gateway serves {surface!r}, and the answer depends on its settings.")
        reading = (await read_overrides(self._overrides, [surface]))[surface]
        default = Rule.require(view.surfaces[surface]["default"])

        async def current(surface: str) -> Rule | None:
            return reading.rule

        resolver = Resolver(
            env=view.env,
            internal_users=view.internal_users,
            defaults={surface: default},
            override=current,
            posthog=posthog if view.posthog else None,
        )
        decision = await resolver.decide(surface, user_id)
        return {
            "surface": surface,
            "user_id": user_id,
            **asdict(decision),
            "bucket": round(bucket(surface, user_id), 4),
            "internal": resolver.is_internal(user_id),
            "override": reading.rule and str(reading.rule),
            "env": view.env,
            "default": str(default),
            "posthog_unasked": decision.source == "env-default" and view.posthog and posthog is None,
        }

    async def history(self, surfaces: Sequence[str], limit: int) -> list[Json]:
        for surface in surfaces:
            await self._overrides.notice(surface)
        return [asdict(entry) for entry in await self._overrides.history(surfaces, limit)]


def _seen_by(view: GatewayView, surface: str) -> Json:
    seen = view.surfaces[surface]
    rule = Rule.parse(seen["override"] or "")
    effect = _effect(rule, "redis-override") if rule else _without_override(view, surface)
    return {"gateway": view.gateway, "at": view.at, "env": view.env, **seen, **effect}


def _without_override(view: GatewayView, surface: str) -> Json:
    if view.env != "production":
        return _effect(EVERYONE, "non-prod-default")
    if view.posthog:
        return _effect(None, "posthog")
    return _effect(Rule.parse(view.surfaces[surface]["default"]), "env-default")


def _effect(rule: Rule | None, source: Source | None) -> Json:
    path = None if source is None else "inline" if rule == OFF else "workflow" if rule == EVERYONE else "split"
    return {"path": path, "source": source, "rule": rule and str(rule)}
