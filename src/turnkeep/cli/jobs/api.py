"""Calling a gateway's job routes."""

import os
from typing import Any, Literal
from urllib.parse import quote

import httpx2

from turnkeep.contracts.errors import Refusal, SetupError

INTERNAL = "INTERNAL_API_TOKEN"
OPERATOR = "TURNKEEP_OPERATOR_TOKEN"
Role = Literal["back end", "operator", "either"]

_TOKENS = {"back end": [INTERNAL], "operator": [OPERATOR], "either": [OPERATOR, INTERNAL]}


class JobApi:
    def __init__(self, job: str, role: Role) -> None:
        self._url = os.environ.get("TURNKEEP_URL", "").strip().rstrip("/")
        if not self._url.startswith(("http://", "https://")):
            raise SetupError("Set TURNKEEP_URL, as in https://api.example.com, or start `turnkeep dev` in this folder.")
        tokens = [token for name in _TOKENS[role] if (token := os.environ.get(name, "").strip())]
        if not tokens:
            raise SetupError(f"This command needs {' or '.join(_TOKENS[role])}.")
        self.job = job.strip().lower()
        self._http = httpx2.Client(
            base_url=f"{self._url}/api/{quote(self.job, safe='')}",
            headers={b"authorization": f"Bearer {tokens[0]}".encode()},
            # On the inline path, the answer comes when the job is over.
            timeout=httpx2.Timeout(10, read=None),
        )

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        try:
            response = self._http.request(method, path, json=body, params=given)
            answer = response.json() if response.content else None
        except httpx2.HTTPError as error:
            raise Refusal("unreachable", f"{self._url} did not answer ({type(error).__name__}).") from None
        except ValueError:
            answer = None
        if response.is_success and (answer is not None or response.status_code == 204):
            return answer
        match answer:
            case {"error": {"code": "not_found", "message": "Not Found"}}:
                raise Refusal("not_found", f"The app at {self._url} has no job {self.job!r}.")
            case {"error": {"code": code, "message": message}}:
                raise Refusal(code, message)
        raise Refusal("unexpected_answer", f"{self._url} answered {response.status_code}, and not as a gateway does.")
