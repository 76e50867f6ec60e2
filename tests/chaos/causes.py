"""Whether the faults that really happened account for something going wrong.

A restart of Redis or Temporal accounts for no failed run, no repeated call and no unknown outcome. Nor does SIGTERM,
until its grace period is over.
"""

import math

from tests.chaos.plans import ATTEMPTS

GRACE_SECONDS = 25
WAKING_SECONDS = 5
"""After a thaw, how long a process may take to learn what it missed."""


class Causes:
    def __init__(self, evidence, run):
        self._run = run
        self._faults = evidence.faults
        self._gateways_work = evidence.gateways_work
        self._began = min((exchange.at for exchange in run.exchanges), default=math.inf)
        endings = [view.ended for view in run.views if view.raw == run.replay] + [each.at for each in run.callbacks]
        # The stream of a claim that was given up looks the same as that of a run which ended without starting.
        self.ended = (max if b'"start_failed"' in run.replay else min)(endings, default=math.inf)

    def stopped(self, process, start, end):
        """Whether the process died or froze in that time."""
        return any(fault.target == process for fault in self._stops(start, end))

    def just_woke(self, process, at):
        return any(
            fault.kind == "freeze" and fault.target == process and fault.began <= at <= fault.ended + WAKING_SECONDS
            for fault in self._faults
        )

    def lost_track_of(self, call, runs):
        """A tool's outcome is unknown if its process stopped after the intent, which may be before the tool began."""
        if runs:
            first = runs[0]
            return self.just_woke(first.process, first.at) or self.stopped(first.process, first.at, self.ended)
        asked = next((each.at for each in self._run.model_calls if each.serial == call.serial), self._began)
        return bool(self._stops(asked, self.ended))

    def is_head_start(self, call):
        """A gateway that has a worker opens a turn's first call before it knows where the turn will run."""
        return self._gateways_work and not self._run.plan.is_job and call.step == 0 and "gateway" in call.process

    def joined_a_failed_start(self, view):
        """Whether another client's start was refused, or never answered, so that its claim may have been given up."""
        return any(each.status in (None, 503) and each.at < view.ended for each in self._run.sent("start"))

    def allow(self, error, path):
        run = self._run
        match error:
            case "gateway_lost" if path == "inline" and not run.plan.is_job:
                return self._host_stopped()
            case "start_failed" if not run.plan.is_job and not run.tool_runs and b"event: step" not in run.replay:
                return any(self.stopped(each.gateway, each.at, self.ended) for each in run.sent("start"))
            case "model_unavailable" | "model_rate_limited" if not run.plan.is_job:
                step = max((call.step for call in run.model_calls), default=0)
                return sum(call.broke for call in run.model_calls if call.step == step) >= ATTEMPTS
            case "attempts_exhausted" | "model_unavailable" | "model_rate_limited":
                return self._attempts_lost(path) >= ATTEMPTS
        return False

    def _host_stopped(self):
        """An inline turn is where it was last seen working, or where an approval's answer has moved it since."""
        run = self._run
        seen = [each for each in (*run.model_calls, *run.tool_runs) if not self.just_woke(each.process, each.at)]
        last = max(seen, key=lambda each: each.at, default=None)
        hosts = {each.gateway for each in (run.sent("answer") if last else run.sent("start", "answer"))}
        hosts |= {last.process} if last and "gateway" in last.process else set()
        since = last.at if last else self._began
        draining = {
            fault.target for fault in self._faults if fault.kind == "sigterm" and fault.overlaps(since, self.ended)
        }
        if any(each.gateway in draining and each.at > since for each in run.sent("answer")):
            # A gateway that is shutting down stores an answer, and leaves the turn to any other.
            hosts |= {fault.target for fault in self._faults if "gateway" in fault.target}
        return any(self.stopped(host, since, self.ended) for host in hosts)

    def _attempts_lost(self, path):
        """At most. A job also loses an attempt whenever one of its model calls has used up its own."""
        run = self._run
        lost = sum(
            self._gateways_work or run.plan.is_job or ("gateway" in fault.target) == (path == "inline")
            for fault in self._stops(self._began, self.ended)
        )
        for step in range(len(run.plan.steps)) if run.plan.is_job else ():
            lost += sum(call.broke for call in run.model_calls if call.step == step) // ATTEMPTS
        return lost

    def _stops(self, start, end):
        return [fault for fault in self._faults if _stops_work(fault, end) and fault.overlaps(start, end)]


def _stops_work(fault, by):
    out_of_grace = fault.kind == "sigterm" and min(fault.ended, by) - fault.began >= GRACE_SECONDS
    return fault.kind in ("kill", "freeze") or out_of_grace
