"""What `turnkeep dev` prints once it is ready. Secrets that the developer set are not repeated."""

import shlex
import shutil
import sys
from pathlib import Path

from turnkeep.cli.development.credentials import USER, user_token
from turnkeep.cli.development.stack import Stack
from turnkeep.cli.environment import CONNECTIONS_FILE, DATA_DIR, DATA_DIR_VARIABLE

PRINTED_CREDENTIALS = ("INTERNAL_API_TOKEN", "TURNKEEP_OPERATOR_TOKEN", "TURNKEEP_CALLBACK_SECRET")


def model_line(stack: Stack) -> str:
    if "ANTHROPIC_BASE_URL" in stack.supplied:
        return "a scripted stand-in, NOT Claude. Put ANTHROPIC_API_KEY in .env for real answers."
    return "the server at your ANTHROPIC_BASE_URL" if "ANTHROPIC_BASE_URL" in stack.given else "Claude"


def banner(stack: Stack, app: str | None) -> str:
    token = user_token(stack.variables)
    operator = stack.supplied.get("TURNKEEP_OPERATOR_TOKEN")
    places = {
        "App": app or "the demo. For your own: turnkeep init",
        "Model": model_line(stack),
        "Chat page": f"{stack.url}/#token={token}",
        "Console": f"{stack.url}/console" + (f"#token={operator}" if operator else ""),
        "API": f"{stack.url}/openapi.json",
        "Temporal": f"{stack.temporal.ui_url} (gRPC at {stack.temporal.address})" if stack.temporal else "your own",
        "Redis": stack.redis.url if stack.redis else "your own",
        "Data": stack.data_dir,
    }
    question = '{"messages": [{"role": "user", "content": "How is my portfolio doing?"}]}'
    command = _turnkeep_command(stack)
    return "\n".join(
        [
            f"\nTurnkeep is ready at {stack.url}\n",
            *(f"  {name:<10} {place}" for name, place in places.items()),
            "",
            *(f"  {name}={stack.supplied[name]}" for name in PRINTED_CREDENTIALS if name in stack.supplied),
            f"  Every credential is in {stack.data_dir / CONNECTIONS_FILE}",
            f"\nStream a turn as {USER}:",
            f"  curl -N {stack.url}/api/claude -H 'Authorization: Bearer {token}'"
            f" -H 'Content-Type: application/json' -d '{question}'",
            "\nOr chat in a terminal:",
            f"  {command} chat",
            "\nFlip the kill key, so that new turns run inline:",
            f"  {command} flags kill chat",
            "\nCtrl-C stops everything.\n",
        ]
    )


def _turnkeep_command(stack: Stack) -> str:
    """Works when pasted into another terminal in this folder, where this virtual environment may not be active."""
    script = Path(sys.executable).with_name("turnkeep")
    if not script.exists():
        words = [sys.executable, "-m", "turnkeep"]
    elif script.is_relative_to(Path.cwd()):
        words = [str(script.relative_to(Path.cwd()))]
    else:
        words = ["turnkeep" if shutil.which("turnkeep") == str(script) else str(script)]
    if stack.data_dir != DATA_DIR.absolute():
        return f"{DATA_DIR_VARIABLE}={shlex.quote(str(stack.data_dir))} {shlex.join(words)}"
    return shlex.join(words)
