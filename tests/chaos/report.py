"""What a trial prints."""

from collections import Counter

from tests.chaos.checker import outcomes

MOST_SHOWN = 10


def summary(evidence):
    runs = evidence.runs.values()
    calls = [call for run in runs for call in run.model_calls]
    exchanges = Counter(exchange.purpose for run in runs for exchange in run.exchanges if exchange.status in (200, 202))
    unknown = {told for call in calls for told, result in call.told.items() if "outcome is unknown" in result}
    seen = {
        "model calls": len(calls),
        "of them broken": sum(call.broke for call in calls),
        "rewinds": sum(run.replay.count(b"\nevent: rewind\n") for run in runs),
        "tool runs": sum(len(run.tool_runs) for run in runs),
        "unknown outcomes": len(unknown),
        "approvals answered": exchanges["answer"],
        "resumes": exchanges["resume"],
        "repeated requests": sum(len(run.plan.repeats) for run in runs),
        "callbacks": sum(len(run.callbacks) for run in runs),
    }
    rows = {
        "turns": {" ".join(key): count for key, count in sorted(outcomes(evidence, jobs=False).items())},
        "jobs": {" ".join(key): count for key, count in sorted(outcomes(evidence, jobs=True).items())},
        "faults": Counter(sorted(f"{fault.target.partition('-')[0]} {fault.kind}" for fault in evidence.faults)),
        "seen": seen,
    }
    return "\n".join(f"  {title:7}{_counts(row)}" for title, row in rows.items() if row)


def findings(violations):
    lines = [f"  broken {_counts(Counter(violation.rule for violation in violations))}"]
    shown = Counter()
    for rule, run, detail in violations:
        shown[rule] += 1
        if shown[rule] <= MOST_SHOWN:
            lines.append(f"    {rule}: {run or 'fleet'}: {detail[:300]}")
    return "\n".join(lines)


def story(evidence, name):
    """All that was seen of one run, in order, among the faults."""
    run = evidence.runs[name]
    events = [(each.at, each) for each in (*run.exchanges, *run.model_calls, *run.tool_runs, *run.callbacks)]
    began, ended = min(at for at, _ in events), max(at for at, _ in events)
    for fault in evidence.faults:
        if fault.overlaps(began - 10, ended):
            events += [(fault.began, f"{fault.kind} of {fault.target}"), (fault.ended, f"{fault.target}: that is over")]
    events += [(view.ended, "a client got `done`") for view in run.views]
    lines = [f"{at - began:8.2f}  {event}" for at, event in sorted(events, key=lambda pair: pair[0])]
    streams = dict.fromkeys([run.replay, *(view.raw for view in run.views)])
    return "\n".join([str(run.plan), *lines, *(f"\nA stream:\n{raw.decode()}" for raw in streams if raw)])


def keep_stories(evidence, violations, folder):
    for name in {violation.run for violation in violations} - {None}:
        (folder / f"{name}.txt").write_text(story(evidence, name))


def _counts(row):
    return ", ".join(f"{name} {count}" for name, count in row.items())
