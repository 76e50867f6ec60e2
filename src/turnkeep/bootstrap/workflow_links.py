"""Where to find a run's workflow in Temporal's UI."""

from urllib.parse import quote

from temporalio.envconfig import ClientConfig

from turnkeep.bootstrap.settings import load
from turnkeep.bootstrap.settings.console import ConsoleSettings
from turnkeep.contracts.errors import SetupError
from turnkeep.contracts.jsonio import Json
from turnkeep.contracts.runs import RunRecord
from turnkeep.dispatch.temporal import workflow_id
from turnkeep.runs.desk.actions import WorkflowLink


def workflow_links(deployment: str) -> WorkflowLink:
    [settings] = load(ConsoleSettings)
    workflows = settings.temporal_ui_url and _workflows_page(str(settings.temporal_ui_url))

    def link(record: RunRecord) -> Json | None:
        if record.path != "workflow" or not record.token:
            return None
        name = workflow_id(deployment, record.ticket)
        url = workflows and f"{workflows}/{quote(name, safe='')}"
        if url and record.workflow_run_id:
            url += f"/{quote(record.workflow_run_id, safe='')}/history"
        return {"id": name, "run_id": record.workflow_run_id, "url": url}

    return link


def _workflows_page(ui_url: str) -> str:
    try:
        namespace = ClientConfig.load_client_connect_config().get("namespace") or "default"
    except (RuntimeError, OSError, ValueError) as error:
        raise SetupError(f"Bad TEMPORAL_* settings: {error}") from None
    # An address copied from the browser goes on to some page of a namespace.
    root = ui_url.partition("/namespaces")[0].rstrip("/")
    return f"{root}/namespaces/{quote(namespace, safe='')}/workflows"
