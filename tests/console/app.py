"""The demo app, with a hook that tells each time it runs."""

from turnkeep import App
from turnkeep.demo import app as demo

app = App(chat=demo.agents["chat"], radar=demo.jobs["radar"].agent)


@app.after_turn
def tell(turn):
    print(f"hook ran: {turn.run_id} {turn.status}", flush=True)
