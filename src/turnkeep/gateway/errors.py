"""How errors become HTTP responses. Nothing below the gateway knows a status code."""

import math
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from turnkeep.app import Reject
from turnkeep.contracts import jsonio
from turnkeep.contracts.errors import Refusal, StoreUnavailable

STATUS = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "request_timeout": 408,
    "duplicate_run": 409,
    "conversation_busy": 409,
    "already_answered": 409,
    "run_ended": 409,
    "conflict": 409,
    "frames_expired": 410,
    "body_too_large": 413,
    "cursor_past_end": 416,
    "rate_limited": 429,
    "too_many_turns": 429,
    "too_many_readers": 429,
    "headers_too_large": 431,
    "app_error": 500,
    "internal_error": 500,
    "callback_rejected": 502,
}
"""Any other code is a 503 if waiting can help, and a 400 if not."""


class ErrorDetail(BaseModel):
    model_config = ConfigDict(extra="allow")

    code: str
    message: str
    retryable: bool


class ErrorBody(BaseModel):
    error: ErrorDetail


def json_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(jsonio.dumps(value), status, headers, media_type="application/json")


def refusal_response(refusal: Refusal, status: int | None = None, headers: dict[str, str] | None = None) -> Response:
    if status is None:
        usual = STATUS.get(refusal.code, 503 if refusal.retryable else 400)
        status = refusal.status if isinstance(refusal, Reject) else usual
    headers = dict(headers or {})
    if refusal.retry_after is not None:
        headers["Retry-After"] = str(max(1, math.ceil(refusal.retry_after)))
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    error = {"code": refusal.code, "message": refusal.message, "retryable": refusal.retryable} | refusal.details
    return json_response({"error": error}, status, headers)


async def error_response(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return refusal_response(error)
        case StoreUnavailable():
            return refusal_response(Refusal("store_unavailable", "Redis is unreachable.", retry_after=2))
        case RequestValidationError():
            problems = (f"{'.'.join(map(str, each['loc'][1:]))}: {each['msg']}" for each in error.errors()[:5])
            return refusal_response(Refusal("invalid_request", "; ".join(problems)))
        case HTTPException(__cause__=Refusal() as refusal):  # FastAPI wraps what reading a body raises
            return refusal_response(refusal)
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return refusal_response(Refusal(code, str(error.detail)), error.status_code, dict(error.headers or {}))
        case ClientDisconnect():
            return refusal_response(Refusal("invalid_request", "The body ended early."))
    return refusal_response(Refusal("internal_error", "The server failed on an unexpected error."))


def handle_errors(api: FastAPI) -> None:
    for kind in (Refusal, StoreUnavailable, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        api.add_exception_handler(kind, error_response)
