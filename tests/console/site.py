"""A deployment to operate on: a real gateway and worker, with a model whose replies the prompt picks."""

import subprocess
import sys

import httpx2

from tests.support import INTERNAL_TOKEN, OPERATOR_TOKEN, as_user, wait_until
from turnkeep.testing import Break, Hold, HttpError, Text, ToolCall

APP = "tests.console.app:app"
TEMPORAL_UI = "http://127.0.0.1:8233"
MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'
RESULT = '{"sendAlert": true, "triggerMet": true, "confidence": 0.9, "summary": "Up."}'


class Script:
    def __init__(self):
        self.holds = {}
        self._broken = set()

    def __call__(self, request):
        word, _, rest = request.user_text.partition(" ")
        if "standing alert" in request.system:
            return [self.holds["job"], RESULT] if "hold" in request.user_text else RESULT
        if request.tool_results:
            return "It stands at 142.80."
        match word:
            case "hold":
                return Text("So far ", self.holds[rest], "and the rest")
            case "buy":
                return ToolCall("place_order", {"symbol": "NVDA", "shares": 3}, id="toolu_order")
            case "fail":
                return HttpError(400)
            case "quote" if rest not in self._broken:
                self._broken.add(rest)
                return Text("Let me ", Break())
            case "quote":
                return ["Looking.", ToolCall("get_quote", {"symbol": "NVDA"})]
        return f"You said {request.user_text}"


class Site:
    def __init__(self, cluster, script):
        self.cluster = cluster
        self.script = script
        self.gateway = cluster.serve(APP)
        self.http = httpx2.Client(timeout=60, trust_env=False)

    def operator(self, method, path, json=None, **params):
        headers = {"authorization": f"Bearer {OPERATOR_TOKEN}"}
        url = f"{self.gateway.url}/api/operator/{path}"
        return self.http.request(method, url, params=params, json=json, headers=headers)

    def show(self, run, **params):
        return self.operator("GET", "runs/show", run=run, **params).json()

    def wait_for(self, run, **fields):
        wait_until(lambda: fields.items() <= self.show(run).items(), message=f"{run} to have {fields}")

    def set_key(self, value, surface="chat"):
        self.operator("PUT", f"surfaces/{surface}/override", {"value": value}).raise_for_status()

        def seen():
            statuses = self.operator("GET", "surfaces").json()["surfaces"]
            return all(status["gateways"] and status["agreed"] for status in statuses)

        wait_until(seen)

    def begin(self, run_id, prompt, user="ann", **body):
        """Start a turn and leave it. Returns its full name."""
        body |= {"run_id": run_id, "messages": [{"role": "user", "content": prompt}]}
        with self.http.stream("POST", f"{self.gateway.url}/api/claude", json=body, headers=as_user(user)) as response:
            assert response.status_code == 200, response.read()
        return f"chat/{user}/{run_id}"

    def turn(self, run_id, prompt="Hello", user="ann", **body):
        self.wait_for(run := self.begin(run_id, prompt, user, **body), phase="ended")
        return run

    def held_turn(self, run_id, user="ann"):
        self.script.holds[run_id] = Hold(ping_every=1)
        run = self.begin(run_id, f"hold {run_id}", user)
        wait_until(lambda: self.show(run, text=True)["text"])
        return run

    def approve(self, run_id, user="ann"):
        url = f"{self.gateway.url}/api/claude/runs/{run_id}/approvals/toolu_order"
        self.http.post(url, json={"approved": True}, headers=as_user(user)).raise_for_status()

    def job(self, radar_id, execution_id, prompt="Is NVDA up?", user="ann"):
        body = {"radar_id": radar_id, "execution_id": execution_id, "user_id": user, "prompt": prompt}
        headers = {"authorization": f"Bearer {INTERNAL_TOKEN}"}
        self.http.post(f"{self.gateway.url}/api/radar/start", json=body, headers=headers).raise_for_status()

    def start_cli(self, *arguments):
        """It is told of Redis and nothing else that runs."""
        env = {
            name: self.cluster.env[name] for name in ("REDIS_URL", "TURNKEEP_DEPLOYMENT", "TURNKEEP_TEMPORAL_UI_URL")
        }
        command = [sys.executable, "-m", "turnkeep", "runs", *arguments]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=env, cwd=self.cluster.log_dir, stdout=pipe, stderr=pipe, text=True)

    def cli(self, *arguments, succeeds=True):
        process = self.start_cli(*arguments)
        out, errors = process.communicate(timeout=90)
        assert (process.returncode == 0) == succeeds, errors
        return out if succeeds else errors
