"""Radar, the built-in job: a standing question that an agent checks."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints

from turnkeep.agent import Agent
from turnkeep.app.jobs import Job, JobCall
from turnkeep.contracts import jsonio

RADAR = "radar"


class RadarInput(BaseModel):
    prompt: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    context: dict[str, Any] | None = None


class RadarResult(BaseModel):
    sendAlert: bool = Field(description="Whether the user should be told now.")
    triggerMet: bool = Field(description="Whether the radar's condition holds.")
    confidence: float = Field(ge=0, le=1, description="From 0 to 1.")
    summary: str = Field(description="What was found, in a sentence or two for the user.")


def _prompt(call: JobCall) -> str:
    radar: RadarInput = call.input
    return f"{radar.prompt}\n\nContext: {jsonio.dumps(radar.context).decode()}" if radar.context else radar.prompt


def radar_job(agent: Agent) -> Job:
    return Job(
        RADAR,
        agent,
        RadarInput,
        RadarResult,
        prompt=_prompt,
        id_field="radar_id",
        input_field=None,
        context=lambda sent: sent.get("context") or {},
    )
