"""`make check-package`: install Turnkeep as a user would, and stream a turn from `turnkeep dev` outside the checkout.

The git install takes the last commit, and the wheel takes the work tree.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import wait_until
from tests.support.cluster import ROOT
from tests.support.environment import isolate
from turnkeep.testing.processes import Child, free_port


def check(uv, requirement, folder):
    folder.mkdir()
    turnkeep, log = folder / ".venv/bin/turnkeep", folder / "dev.log"
    subprocess.run([uv, "venv", "--quiet", "--no-project", "--python", sys.executable], cwd=folder, check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", ".venv", requirement], cwd=folder, check=True)
    subprocess.run([turnkeep, "init"], cwd=folder, check=True, capture_output=True)
    for app in ([], ["app:app"]):
        log.write_text("")
        dev = Child([turnkeep, "dev", *app, "--port", free_port()], cwd=folder, log=log)
        try:
            wait_until(lambda dev=dev: "Ctrl-C stops" in log.read_text() or dev.exit_code is not None, 300)
            curl = re.search(r"curl -N .*", log.read_text())
            assert curl, log.read_text()
            stream = subprocess.run(curl[0], shell=True, capture_output=True, text=True, timeout=60).stdout
            assert "event: tool_result" in stream, stream
            assert '"status":"completed"' in stream, stream
        finally:
            dev.stop(30)
    print(f"{requirement} runs the demo and a new app.")


def main(uv):
    isolate(os.environ)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # uv builds the sdist, and then the wheel from that.
        subprocess.run([uv, "build", "--quiet", "--out-dir", scratch / "dist"], cwd=ROOT, check=True)
        check(uv, next(scratch.glob("dist/*.whl")), scratch / "wheel")
        check(uv, f"git+{ROOT.as_uri()}", scratch / "git")


if __name__ == "__main__":
    main(sys.argv[1])
