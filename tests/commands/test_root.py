import os
import subprocess
import sys

import pytest

from turnkeep.cli import COMMANDS
from turnkeep.cli.environment import load_local_files, read_variables, write_variables
from turnkeep.cli.output import safe
from turnkeep.contracts.errors import SetupError


def test_help_lists_every_command_and_imports_nothing_heavy(turnkeep):
    result = turnkeep("--help", PYTHONPROFILEIMPORTTIME="1")
    assert all(summary in " ".join(result.stdout.split()) for summary in COMMANDS.values())
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"anthropic", "temporalio", "fastapi", "pydantic", "redis"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(turnkeep, name):
    assert f"turnkeep {name}" in turnkeep(name, "--help", NO_COLOR="1").stdout


def test_serve_ignores_local_files_and_names_a_mistake_plainly(turnkeep, project):
    (project / ".env").write_text("INTERNAL_API_TOKEN=0123456789abcdefghijklmnop\n")
    result = turnkeep("serve")
    assert result.returncode == 2
    assert "No caller could authenticate" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_terminal_obeys_nothing_in_users_text():
    assert safe("\x1b[2Jé😀\r\n\u202e\ud83d") == "\\x1b[2Jé😀\\r\\n\\u202e\\ud83d"
    assert safe("a\n\tb\x9b", multiline=True) == "a\n\tb\\x9b"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dotenv_is_read_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / ".env").write_bytes('FIRST=one\r\n# café\r\nexport SECOND = "zwö" \r\nEMPTY=\r\n'.encode(encoding))
    assert read_variables(tmp_path / ".env") == {"FIRST": "one", "SECOND": "zwö"}


def test_an_unreadable_dotenv_is_named(tmp_path):
    (tmp_path / ".env").write_bytes("NAME=café\n".encode("cp1252"))
    with pytest.raises(SetupError, match="Save it as UTF-8"):
        read_variables(tmp_path / ".env")


def test_written_variables_read_back_and_are_private(tmp_path):
    variables = {"ODD": "a 'b' \"c\" \\n ${HOME} #é"}
    write_variables(tmp_path / "env", variables)
    assert read_variables(tmp_path / "env") == variables
    assert (tmp_path / "env").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("real", "expected"),
    [
        ({}, {"REDIS_URL": "dev", "TURNKEEP_ENV": "development", "BOTH": "dotenv"}),
        ({"BOTH": "real", "REDIS_URL": "dev"}, {"REDIS_URL": "dev", "TURNKEEP_ENV": "development", "BOTH": "real"}),
        ({"REDIS_URL": "live"}, {"REDIS_URL": "live", "BOTH": "dotenv"}),
        ({"TURNKEEP_URL": "live"}, {"TURNKEEP_URL": "live", "BOTH": "dotenv"}),
    ],
)
def test_commands_find_dev_but_never_mix_it_with_another_deployment(project, monkeypatch, real, expected):
    (project / ".turnkeep").mkdir()
    write_variables(project / ".turnkeep/env", {"REDIS_URL": "dev", "TURNKEEP_ENV": "development", "BOTH": "dev"})
    (project / ".env").write_text("BOTH=dotenv\n")
    monkeypatch.chdir(project)
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", env := dict(real))
        load_local_files()
    assert env == expected


def test_init_writes_an_app_whose_tests_pass_and_overwrites_nothing(turnkeep, project):
    (project / ".gitignore").write_text("mine")
    (project / ".env").write_text("MINE=1\n")
    assert turnkeep("init").returncode == 0
    tested = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project, capture_output=True, text=True)
    assert "2 passed" in tested.stdout
    assert {"mine", ".env"} <= set((project / ".gitignore").read_text().split())
    assert (project / ".env").read_text() == "MINE=1\n"

    (project / "app.py").write_text("edited")
    assert turnkeep("init").returncode == 2
    assert (project / "app.py").read_text() == "edited"
