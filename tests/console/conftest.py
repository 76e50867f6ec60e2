import base64
import uuid

import pytest

from tests.console.site import TEMPORAL_UI, Script, Site
from tests.support import Cluster, Recorder
from turnkeep.testing import ScriptedModel


@pytest.fixture(scope="module")
def running_site(tmp_path_factory, redis_url, temporal_address):
    script = Script()
    with ScriptedModel(script) as model, Recorder() as receiver:
        env = model.environment | {
            "REDIS_URL": redis_url,
            "TEMPORAL_ADDRESS": temporal_address,
            "TURNKEEP_DEPLOYMENT": f"test-{uuid.uuid4().hex[:12]}",
            "TURNKEEP_TEMPORAL_UI_URL": TEMPORAL_UI,
            "TURNKEEP_RADAR_CALLBACK_URL": receiver.url,
            "TURNKEEP_RADAR_JITTER_SECONDS": "0",
            "TURNKEEP_CALLBACK_SECRET": "whsec_" + base64.b64encode(bytes(range(32))).decode(),
        }
        with Cluster(tmp_path_factory.mktemp("site"), env) as cluster:
            site = Site(cluster, script)
            site.receiver = receiver
            with site.http:
                yield site


@pytest.fixture
def site(running_site, redis):
    running_site.set_key("100")
    return running_site
