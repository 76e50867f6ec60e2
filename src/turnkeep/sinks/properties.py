"""A record as one flat mapping, the same for every sink."""

from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.telemetry import Completed, Record, Scope


def properties(record: Record) -> Json:
    scope = record.scope
    flat: Json = {name: getattr(scope, name) for name in Scope.__match_args__}
    names: tuple[str, ...] = record.__match_args__
    for name in names[1:]:
        flat[name] = getattr(record, name)
    if isinstance(record, Completed):
        flat.update(flat.pop("usage").to_json(), result_shape=dict(record.result_shape))
    return flat
