"""`turnkeep init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from turnkeep.cli.output import JsonOption, print_json
from turnkeep.contracts.errors import SetupError

cli = typer.Typer()

STARTER = Path(__file__).with_name("starter")
CODE = {"app.py": "app.py.txt", "test_app.py": "test_app.py.txt"}
DOTENV = "# `turnkeep dev` reads this file. Until it has a key, a scripted stand-in answers.\nANTHROPIC_API_KEY=\n"
IGNORED = (".env", ".turnkeep/", ".venv/", "__pycache__/")


@cli.command()
def init(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="Where to write it.")] = Path(),
    as_json: JsonOption = False,
) -> None:
    if taken := [str(folder / name) for name in CODE if (folder / name).exists()]:
        raise SetupError(f"{' and '.join(taken)} would be overwritten. Name a new folder: turnkeep init my-agent")
    try:
        written = _write(folder)
    except OSError as error:
        raise SetupError(f"Cannot write {error.filename}: {error.strerror}.") from None
    if as_json:
        print_json({"folder": str(folder), "written": written})
        return
    print(f"Wrote {', '.join(written)}. Next:\n")
    if folder.resolve() != Path.cwd():
        print(f"  cd {shlex.quote(str(folder))}")
    print("  turnkeep dev app:app    # run it, and reload as you edit")
    print("  pytest                  # test it, after `pip install pytest`")


def _write(folder: Path) -> list[str]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in CODE.items():
        (folder / name).write_bytes((STARTER / source).read_bytes())
    written = list(CODE)
    if not (dotenv := folder / ".env").exists():
        dotenv.touch(0o600)
        dotenv.write_text(DOTENV)
        written.append(dotenv.name)
    gitignore = folder / ".gitignore"
    present = gitignore.read_bytes() if gitignore.exists() else b""
    if missing := [line.encode() for line in IGNORED if line.encode() not in present.splitlines()]:
        gitignore.write_bytes(b"\n".join([*present.splitlines(), *missing, b""]))
        written.append(gitignore.name)
    return written
