"""The stored form of a run's record."""

from turnkeep.contracts import jsonio
from turnkeep.contracts.errors import TurnkeepError
from turnkeep.contracts.runs import FORMAT_VERSION, Ending, RunRecord, RunRef

APPROVAL = "approval:"


class NewerFormat(TurnkeepError):
    """A later release stored this. Guessing at it could lose data, so it is left to that release."""


def as_dict(flat: list[bytes]) -> dict[str, str]:
    texts = map(bytes.decode, flat)
    return dict(zip(texts, texts, strict=True))


def parse_record(ref: RunRef, flat: list[bytes]) -> RunRecord | None:
    if not flat:
        return None
    stored = as_dict(flat)
    get = stored.get
    if int(stored["v"]) > FORMAT_VERSION:
        raise NewerFormat(f"The run has format {stored['v']}, and this release reads up to {FORMAT_VERSION}.")
    return RunRecord(
        ref=ref,
        phase=stored["phase"],  # type: ignore[arg-type]
        token=get("token", ""),
        stem=stored["stem"],
        fingerprint=get("fingerprint", ""),
        user_id=get("user") or None,
        path=stored["path"],  # type: ignore[arg-type]
        source=stored["source"],
        created_at=int(stored["created"]),
        since=int(stored["since"]),
        final_status=get("status"),  # type: ignore[arg-type]
        error_class=get("error"),
        ended_at=int(get("ended", 0)) or None,
        waited_ms=int(get("waited", 0)),
        conversation_id=get("conversation"),
        head=get("head"),
        frame_count=int(stored["frames"]),
        entry_count=int(stored["entries"]),
        slices=int(get("slices", 0)),
        failed_attempts=int(get("attempts", 0)),
        overdue=int(get("overdue", 0)),
        workflow_run_id=get("workflow_run") or None,
        traceparent=get("trace") or None,
        first_token_ms=int(stored["first_token"]) if "first_token" in stored else None,
        bytes_written=int(get("bytes", 0)),
        approvals={
            name.removeprefix(APPROVAL): state  # type: ignore[misc]
            for name, state in stored.items()
            if name.startswith(APPROVAL)
        },
        ending=Ending.from_json(jsonio.loads(stored["ending"])) if "ending" in stored else None,
        erased="erased" in stored,
        gated="gated" in stored,
        delivery=get("delivery", "pending"),  # type: ignore[arg-type]
        delivery_attempts=int(get("deliveries", 0)),
    )


def expect_record(ref: RunRef, flat: list[bytes]) -> RunRecord:
    record = parse_record(ref, flat)
    assert record is not None, "the script reports a missing run by its outcome"
    return record
