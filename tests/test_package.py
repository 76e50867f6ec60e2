import subprocess
import sys
import tarfile
import zipfile

from tests.support.cluster import ROOT


def build(target, source, into):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", target, "-d", into], cwd=source, check=True)
    return next(into.iterdir())


def test_a_wheel_built_from_the_sdist_has_every_file(tmp_path):
    with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "source", filter="data")
    wheel = build("wheel", next((tmp_path / "source").iterdir()), tmp_path / "wheel")

    packed = set(zipfile.ZipFile(wheel).namelist())
    files = (path for path in (ROOT / "src/turnkeep").rglob("*") if path.is_file())
    wanted = {str(path.relative_to(ROOT / "src")) for path in files if path.suffix != ".pyc" and path.name[0] != "."}
    assert "turnkeep/workflows/chat.py" in wanted
    assert wanted - packed == set()
    assert any(name.endswith("licenses/LICENSE") for name in packed)
