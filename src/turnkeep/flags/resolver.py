"""The dispatch chain. The first layer with an answer decides."""

from collections.abc import Awaitable, Callable, Collection, Mapping

from turnkeep.contracts.dispatch import Decision, Environment, Source
from turnkeep.flags.rules import EVERYONE, Rule


class Resolver:
    def __init__(
        self,
        *,
        env: Environment,
        internal_users: Collection[str],
        defaults: Mapping[str, Rule],
        override: Callable[[str], Awaitable[Rule | None]],
        posthog: Callable[[str, str], Awaitable[bool | None]] | None,
    ) -> None:
        self._env = env
        self._internal_users = frozenset(internal_users)
        self._defaults = defaults
        self._override = override
        self._posthog = posthog

    def is_internal(self, user_id: str) -> bool:
        return user_id in self._internal_users

    async def decide(self, surface: str, user_id: str | None) -> Decision:
        """Never raises."""
        try:
            durable, source = await self._walk(surface, user_id)
        except Exception:
            # Imported here because `turnkeep flags kill` loads this package and has to start fast.
            import structlog

            structlog.get_logger().exception("dispatch_resolution_failed", surface=surface)
            durable, source = True, "resolution-error"
        return Decision("workflow" if durable else "inline", source)

    async def _walk(self, surface: str, user_id: str | None) -> tuple[bool, Source]:
        if not user_id:
            return False, "fail-closed"
        is_internal = self.is_internal(user_id)
        if (rule := await self._override(surface)) is not None:
            return rule.admits(surface, user_id, is_internal=is_internal), "redis-override"
        if self._env != "production":
            return True, "non-prod-default"
        if self._posthog and (answer := await self._posthog(surface, user_id)) is not None:
            return answer, "posthog"
        return self._defaults.get(surface, EVERYONE).admits(surface, user_id, is_internal=is_internal), "env-default"
