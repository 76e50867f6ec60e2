"""Finding the app that `module:attribute` names."""

import importlib
import sys
from pathlib import Path

from turnkeep.app import App
from turnkeep.contracts.errors import SetupError

DEMO_APP = "turnkeep.demo:app"


def load_app(typed: str | None) -> App:
    """Imports from the current directory. `app`, `app.py` and `src/app.py:app` work too."""
    where, _, attribute = (typed or DEMO_APP).strip().partition(":")
    module_name = where.removeprefix("./").removesuffix(".py").replace("/", ".")
    attribute = attribute or "app"
    if not all(part.replace("-", "_").isidentifier() for part in module_name.split(".")):
        raise SetupError(f"{typed!r} is not an import path. Write it as module:attribute, such as app:app.")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # the app's own import failed, and its traceback says where
        raise SetupError(
            f"There is no module {module_name!r} in {Path.cwd()}. Run this in the folder that has it, "
            "or make an app with `turnkeep init`."
        ) from None
    app = getattr(module, attribute, None)
    if isinstance(app, App):
        return app
    found = [f"{module_name}:{name}" for name, value in vars(module).items() if isinstance(value, App)]
    fix = f"Did you mean {' or '.join(found)}?" if found else f"Add `{attribute} = App(chat=Agent(...))` to it."
    raise SetupError(f"{module_name}:{attribute} is not a turnkeep.App. {fix}")
