"""A document queue: each upload becomes a digest.

turnkeep dev examples.documents:app
turnkeep job run documents --id q3-report --input '{"title": "Q3 report", "text": "Sales rose 4%."}'
"""

from pydantic import BaseModel, Field

from turnkeep import Agent, App


class Document(BaseModel):
    title: str
    text: str = Field(min_length=1)


class Digest(BaseModel):
    summary: str = Field(description="Three sentences at most.")
    action_items: list[str]


app = App()
app.job("documents", agent=Agent(system="Digest the document for a busy reader."), input=Document, output=Digest)
