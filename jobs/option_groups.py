"""Lets a command take a dataclass of options as one parameter."""

from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

from jobs.command import CommandFunction


def expand_option_groups(command: CommandFunction) -> CommandFunction:
    """Show Typer each dataclass parameter as its fields, and rebuild the dataclass on each call."""
    group_types: dict[str, Any] = {}
    parameters: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            group_types[name] = parameter.annotation
            parameters += signature(group_types[name]).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        for name, group_type in group_types.items():
            values = {field.name: arguments.pop(field.name) for field in fields(group_type)}
            arguments[name] = group_type(**values)
        command(**arguments)

    keyword_parameters = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters
    ]
    run_command.__signature__ = Signature(keyword_parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
