"""Showing one execution or schedule."""

import json

from turnkeep.cli.output import print_fields, print_json
from turnkeep.contracts.jsonio import Json


def print_one(record: Json, as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        print_fields({name: _cell(value) for name, value in record.items()})


def _cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | bool) else value
