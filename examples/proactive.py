"""Proactive prompts: each morning, suggest what a user might ask next.

turnkeep dev examples.proactive:app
turnkeep job schedule create prompts --id ada --user ada --cron "0 8 * * *" --tz Europe/London \
    --input '{"interests": ["index funds"]}'
"""

from pydantic import BaseModel, Field

from turnkeep import Agent, App, JobCall, SkipJob


class Profile(BaseModel):
    interests: list[str] = []


class Suggestions(BaseModel):
    prompts: list[str] = Field(min_length=1, max_length=3, description="Questions, in the user's own voice.")


app = App()
app.job("prompts", agent=Agent(system="Suggest what this user could ask today."), input=Profile, output=Suggestions)


@app.gate("prompts")
def has_interests(call: JobCall) -> None:
    if not call.input.interests:
        raise SkipJob
