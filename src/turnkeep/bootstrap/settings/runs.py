"""Limits and lifetimes of runs."""

from pydantic import Field

from turnkeep.bootstrap.settings.base import SettingsGroup

DAY = 24 * 3600


class RunSettings(SettingsGroup):
    slice_seconds: float = Field(180, ge=0, le=3600)
    """A turn moves to a new activity at the first step boundary after this. `0` gives each model call its own."""
    max_attempts: int = Field(3, ge=1)
    """Attempts at a chat turn whose worker dies, and at each of its model calls. `1` means no retries."""
    max_runs: int = Field(1000, ge=1)
    """Turns that one process runs at once. Past it, new turns get 503."""
    head_start: bool = True
    """Open a turn's first model request while its workflow starts. If that start fails, the request is wasted."""
    coalesce_ms: float = Field(0, ge=0, le=1000)
    """Join the text deltas that arrive within this window into one frame. `0` gives each its own."""
    stall_seconds: float = Field(90, gt=0)
    """A model call that sends nothing for this long, not even a ping, is made again."""
    no_worker_seconds: float = Field(30, gt=0)
    """A chat turn that no worker has taken by then ends with `no_worker`."""
    orphan_seconds: float = Field(600, gt=0)
    """The same, for a turn that had begun and lost its worker."""
    drain_seconds: float = Field(25, ge=0)
    """How long running work may carry on after SIGTERM."""
    user_concurrency: int = Field(10, ge=1)
    """Chat turns that one user may run at once, across the fleet."""
    user_requests_per_minute: int = Field(120, ge=1)
    """Chat turns that one user may start in a minute, across the fleet."""
    frames_ttl_seconds: int = Field(DAY, ge=1)
    """How long a finished run's stream can be replayed."""
    run_ttl_seconds: int = Field(7 * DAY, ge=1)
    """How long a finished run's claim and record are kept, and so how long a repeated request is recognised."""
    approval_ttl_seconds: int = Field(DAY, ge=1)
    """How long an approval waits for its answer."""
    conversation_ttl_seconds: int | None = Field(None, ge=1)
    """How long a conversation is kept after its last turn. Unset, it is kept until deleted."""
    redis_full_percent: float = Field(85, gt=0, lt=100)
    """New runs are refused once Redis uses this share of its `maxmemory`."""
