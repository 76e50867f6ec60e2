"""Every kind of key needs a sample. The kinds are read from the source, so that none can be forgotten."""

import ast
import json
from fnmatch import fnmatchcase
from pathlib import Path

from tests.upgrades.samples import RELEASES
from turnkeep import store

SOURCE = Path(store.__file__).parents[1]
NAMING_CALLS = {"kept", "expiring", "_key", "take_turn"}
NOT_KEYS = {"turnkeep:*:signals"}


def glob_of(node):
    """A string literal or an f-string, with `*` for whatever varies."""
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else "*" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else "*"


def spelled_out(nodes, tree):
    """The globs of `nodes`, once for each literal name that a loop around them goes through."""
    for loop in ast.walk(tree):
        if isinstance(loop, ast.GeneratorExp | ast.ListComp) and nodes[-1] in ast.walk(loop.elt):
            names = getattr(loop.generators[0].iter, "elts", [])
            if names:
                return [":".join(map(glob_of, nodes)).removesuffix("*") + glob_of(name) for name in names]
    return [":".join(map(glob_of, nodes))]


def kinds_in(source, *, is_keys_module=False):
    tree, kinds = ast.parse(source), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in NAMING_CALLS and node.args:
            kinds.update(f"*{glob.rstrip(':*')}*".replace(":", "*:") for glob in spelled_out(node.args, tree))
        elif is_keys_module and isinstance(node, ast.JoinedStr) and ":" in glob_of(node):
            kinds.update(spelled_out([node], tree))
    return kinds - NOT_KEYS


def without_a_sample(kinds):
    keys = json.loads((RELEASES[-1] / "redis.json").read_text())["keys"]
    # A name may be the beginning of others, as a user's prefix is.
    return {kind for kind in kinds if not any(fnmatchcase(f"{key}:", f"{kind.rstrip(':')}:*") for key in keys)}


def test_every_kind_of_key_has_a_sample():
    kinds = set()
    for path in SOURCE.rglob("*.py"):
        kinds |= kinds_in(path.read_text(), is_keys_module=path == SOURCE / "store" / "keys.py")
    assert len(kinds) > 30
    assert without_a_sample(kinds) == set(), "Make tests/upgrades/record.py store one, and record a release."


def test_a_new_kind_of_key_is_noticed():
    assert without_a_sample(kinds_in('[keys.kept("alerts", name) for name in ("order", "muted")]')) == {
        "*alerts*:muted*"
    }
    assert without_a_sample(kinds_in('f"{record}:drafts", f"{record}:frames"', is_keys_module=True)) == {"*:drafts"}
