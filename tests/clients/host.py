"""An existing FastAPI app, with its own sign-in, logs and stream protocol, that mounts the gateway."""

import logging

import structlog
from fastapi import FastAPI, HTTPException, Request

from tests.clients.shop import app
from turnkeep import Caller, Encoder, Gateway, sse_event

logging.basicConfig(level=logging.INFO, format="host-format %(name)s %(message)s")
log = structlog.get_logger()


@app.before_turn
def fail_on_demand(turn):
    if "fail" in turn.context:
        raise ValueError(turn.context["fail"])


def authenticate(request: Request):
    user = request.cookies.get("session")
    if user == "banned":
        raise HTTPException(403, "Banned.")
    return Caller(user) if user else None


class Tokens(Encoder):
    def encode(self, frame):
        return sse_event(frame.data["delta"], event="token", id=frame.id) if frame.event == "text" else b""


gateway = Gateway(app, authenticate=authenticate)
api = FastAPI(lifespan=gateway.lifespan)
api.mount("/agent", gateway)


@api.post("/ask")
async def ask(request: Request, question: str):
    log.info("host_event")
    return await gateway.start_turn(request, {"messages": [{"role": "user", "content": question}]}, Tokens())


@api.get("/ask/{run_id}")
async def ask_again(request: Request, run_id: str, first: int):
    return await gateway.resume_turn(request, run_id, Tokens(), first=first)
