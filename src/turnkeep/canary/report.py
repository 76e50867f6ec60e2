"""Figures for one path, from the counts of a span of time."""

from collections import Counter
from collections.abc import Iterable, Mapping

from turnkeep.canary.tally import BIN_GROWTH, NANO, PATHS
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.usage import Usage
from turnkeep.store.counts import DAY, RETENTION

MOST_BUCKETS = 200
ATTEMPTS = ("status:completed", "status:cancelled", "status:failed", "dispatch:start_failed", "overdue")
FAILURES = ATTEMPTS[2:]


def bucket_width(window: float) -> int:
    return next((width for width, kept in RETENTION.items() if window <= min(kept, width * MOST_BUCKETS)), DAY)


def by_path(buckets: Iterable[Mapping[str, int]]) -> dict[str, Json]:
    total: Counter[str] = Counter()
    for bucket in buckets:
        total.update(bucket)
    return {path: _figures(_under(total, path)) for path in PATHS}


def _figures(counts: Counter[str]) -> Json:
    finished = _under(counts, "status").total()
    attempts, failures = (sum(counts[name] for name in names) for names in (ATTEMPTS, FAILURES))
    usage = Usage.from_json(counts)
    callbacks = counts["callbacks_delivered"] + counts["callbacks_failed"]
    cost = {part: counts[f"cost:{part}"] for part in ("model", "temporal", "storage")}
    cost["total"] = sum(cost.values())
    true, false = _under(counts, "shape:true"), _under(counts, "shape:false")
    return {
        "started": counts["dispatch:started"],
        "runs": attempts,
        **{status: counts[f"status:{status}"] for status in ("completed", "failed", "cancelled")},
        "start_failures": counts["dispatch:start_failed"],
        "never_finished": counts["overdue"],
        "fallbacks": counts["fallbacks"],
        "completion_rate": _ratio(attempts - failures, attempts),
        "errors_per_run": _ratio(failures + counts["step_failures"], attempts),
        "retry_rate": _ratio(counts["retried"], finished),
        "truncation_rate": _ratio(counts["truncated"], finished),
        **_percentiles(counts, "duration"),
        **_percentiles(counts, "first_token"),
        **_percentiles(counts, "queue"),
        "tokens": usage.to_json(),
        "tokens_per_run": _ratio(usage.total, finished),
        "cache_read_rate": _ratio(usage.cache_read_input_tokens, usage.total - usage.output_tokens),
        "disconnects": counts["disconnects"],
        "disconnects_recovered": min(counts["resumes"], counts["disconnects"]),
        "temporal_actions_per_run": _ratio(counts["temporal_actions"], finished),
        "bytes_written_per_run": _ratio(counts["bytes_written"], finished),
        "cost_per_run": {part: _ratio(amount / NANO, counts["priced"]) for part, amount in cost.items()},
        "callback_success_rate": _ratio(counts["callbacks_delivered"], callbacks),
        "result_shape": {name: true[name] / (true[name] + false[name]) for name in sorted(true + false)},
    }


def _under(counts: Mapping[str, int], prefix: str) -> Counter[str]:
    prefix += ":"
    return Counter({name.removeprefix(prefix): count for name, count in counts.items() if name.startswith(prefix)})


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _percentiles(counts: Counter[str], histogram: str) -> Json:
    """To within half a bin, which is 5%."""
    bins = sorted((int(index), count) for index, count in _under(counts, histogram).items())
    total = sum(count for _, count in bins)

    def percentile(share: float) -> int | None:
        seen = 0
        for index, count in bins:
            if (seen := seen + count) >= share * total:
                return round(BIN_GROWTH**index)
        return None

    return {f"{histogram}_p50_ms": percentile(0.5), f"{histogram}_p95_ms": percentile(0.95)}
