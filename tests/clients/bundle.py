"""Builds the page in use_chat/, once for each content, however many test processes ask."""

import fcntl
import hashlib
import shutil
import subprocess
from pathlib import Path

from tests.support.browser import require_program

SOURCE = Path(__file__).parent / "use_chat"
INSTALL = ["install", "--no-package-lock", "--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts"]


def use_chat_bundle(cache):
    npm, files = require_program("npm"), [SOURCE / "package.json", SOURCE / "page.js"]
    folder = cache / hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    bundle = folder / "bundle.js"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not bundle.exists():
            for file in files:
                shutil.copy(file, folder)
            subprocess.run([npm, *INSTALL], cwd=folder, check=True)
            esbuild = folder / "node_modules" / ".bin" / "esbuild"
            subprocess.run([esbuild, "page.js", "--bundle", "--minify", "--outfile=draft.js"], cwd=folder, check=True)
            (folder / "draft.js").replace(bundle)
            shutil.rmtree(folder / "node_modules")
    return bundle
