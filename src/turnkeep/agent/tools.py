"""Tools: typed functions that the model may call."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args, get_type_hints, overload

import docstring_parser
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from turnkeep.contracts.errors import SetupError, TurnkeepError
from turnkeep.contracts.jsonio import Json, dumps
from turnkeep.contracts.threads import call_app

DEFAULT_TIMEOUT_SECONDS = 300.0
MAX_TIMEOUT_SECONDS = 3600.0


class ToolError(TurnkeepError):
    """Raise this to tell the model what went wrong. Of any other exception, the model learns only the class."""


class OutcomeUnknown(TurnkeepError):
    """Contact was lost with a tool that may have acted."""


@dataclass(frozen=True)
class Blocks:
    """A tool result made of Anthropic content blocks, such as images, documents or search results."""

    content: list[Json]


@dataclass(frozen=True)
class ToolContext:
    """What a tool knows about its call. The model never sees it and cannot set it."""

    user_id: str
    run_id: str
    idempotency_key: str
    """The same each time that this call is attempted, and different for every other call."""
    context: Json = field(default_factory=dict)
    resources: Any = None
    emit: Callable[[str, Any], None] = lambda name, value: None
    """`emit(name, value)` sends a `data` frame to the client. Safe from any thread."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool:
    name: str
    definition: Json
    """As the model gets it."""
    function: Callable[..., Any]
    parse: Callable[[Json], Json]
    """Turns the model's input into arguments. Raises `ToolError` when it does not fit."""
    invoke: Callable[[ToolContext, Json], Awaitable[Any]]
    needs_approval: bool = False
    repeatable: bool = False
    show: bool = False
    timeout: float = DEFAULT_TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise SetupError(
                f"{self.name!r} cannot name a tool. Use up to 64 ASCII letters, digits, _ or -: @tool(name=...)."
            )
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout <= MAX_TIMEOUT_SECONDS):
            raise SetupError(
                f"Tool {self.name}: timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS:.0f} seconds. "
                "For longer work, have the tool start it and return an id."
            )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the plain function, as a unit test would."""
        return self.function(*args, **kwargs)


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = ...,
    description: str | None = ...,
    needs_approval: bool = ...,
    repeatable: bool = ...,
    show: bool = ...,
    timeout: float = ...,
    params: Json | None = ...,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    needs_approval: bool = False,
    repeatable: bool = False,
    show: bool = False,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    params: Json | None = None,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function. Its type hints give the schema, and its docstring the descriptions.

    Args:
        needs_approval: The run waits for its user to approve each call.
        repeatable: It is safe to run again after a crash.
        show: The client sees its input and output.
        timeout: Seconds that a call may take.
        params: More fields for the API's tool definition, such as `strict`.
    """

    def decorate(function: Callable[..., Any]) -> Tool:
        if isinstance(function, Tool) or not callable(function):
            raise SetupError('Put @tool once, on a function. Its options are keywords, as in @tool(name="search").')
        tool_name = name or str(getattr(function, "__name__", ""))
        parameters, context_names = _read_signature(tool_name, function)
        adapter, schema = _adapt(tool_name, parameters)
        summary = _apply_docstring(function, schema)
        return Tool(
            name=tool_name,
            definition={"name": tool_name, "description": description or summary, "input_schema": schema}
            | (params or {}),
            function=function,
            parse=partial(_parse, adapter),
            invoke=partial(_invoke, function, context_names),
            needs_approval=needs_approval,
            repeatable=repeatable,
            show=show,
            timeout=timeout,
        )

    return decorate if function is None else decorate(function)


def describe_mismatch(error: ValidationError) -> str:
    problems = error.errors(include_url=False, include_input=False)[:20]
    return "; ".join(f"{'.'.join(map(str, problem['loc'])) or 'value'}: {problem['msg']}" for problem in problems)


def _read_signature(name: str, function: Callable[..., Any]) -> tuple[list[inspect.Parameter], list[str]]:
    """The parameters that the model fills, and the names of those that take the context."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise SetupError(f"Tool {name} is a generator. Return the result, and send progress with ctx.emit(...).")
    try:
        hints = get_type_hints(function, include_extras=True)
    except (NameError, TypeError) as error:
        raise SetupError(
            f"Tool {name}: its type hints cannot be read ({error}). "
            "Use a plain function, with its types defined or imported above it at module level."
        ) from error
    parameters, context_names = [], []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise SetupError(f"Tool {name}: the model passes arguments by name. Make `{parameter}` a named parameter.")
        if parameter.name == "self":
            raise SetupError(f"Tool {name} is a method. Wrap it once it is bound: tool(instance.{name}).")
        if parameter.name not in hints:
            example = "ToolContext" if parameter.name == "ctx" else "str"
            raise SetupError(
                f"Tool {name}: parameter {parameter.name!r} has no type hint. "
                f"Add one, such as `{parameter.name}: {example}`."
            )
        hint = hints[parameter.name]
        if hint is ToolContext or ToolContext in get_args(hint):
            context_names.append(parameter.name)
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=hint))
    return parameters, context_names


def _adapt(name: str, parameters: list[inspect.Parameter]) -> tuple[TypeAdapter[Json], Json]:
    # A function rather than a model, whose fields could not be named `json`, `schema` or `_id`.
    def arguments(**values: Any) -> Json:
        return values

    arguments.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    arguments.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    try:
        adapter: TypeAdapter[Json] = TypeAdapter(arguments)  # type: ignore[arg-type]
        schema = adapter.json_schema()
    except PydanticUserError as error:
        raise SetupError(
            f"Tool {name} has a parameter that JSON cannot describe ({error.message.split('. ')[0]}). "
            "Use plain types or Pydantic models, and reach objects of your own through ctx.resources."
        ) from error
    for described in schema["properties"].values():
        described.pop("title", None)
    return adapter, schema


def _apply_docstring(function: Callable[..., Any], schema: Json) -> str:
    """Describe the schema's properties, and return the description of the tool itself."""
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    for parameter in docstring.params:
        if parameter.description and parameter.arg_name in schema["properties"]:
            schema["properties"][parameter.arg_name].setdefault("description", parameter.description)
    summary = (docstring.description or "").strip()
    if docstring.returns and docstring.returns.description:
        summary += f"\n\nReturns: {docstring.returns.description}"
    return summary


def _parse(adapter: TypeAdapter[Json], given: Json) -> Json:
    try:
        return adapter.validate_json(dumps(given))
    except ValidationError as error:
        raise ToolError(f"Invalid arguments. {describe_mismatch(error)}") from None


async def _invoke(function: Callable[..., Any], context_names: list[str], ctx: ToolContext, arguments: Json) -> Any:
    return await call_app(partial(function, **arguments, **dict.fromkeys(context_names, ctx)))
