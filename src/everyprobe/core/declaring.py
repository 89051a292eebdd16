"""How one declaration of an option gives its check, its keyword, its flag and its docs."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache, wraps
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

from everyprobe.core.arguments import check_choice, real_number, true_or_false, whole_number
from everyprobe.core.errors import InputError, on_command_line, suggestion
from everyprobe.core.files_read import noting_reads

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Option:
    group: str  # its heading in --help
    default: Any
    help: str
    metavar: str | None = None  # what --help shows as its value, where the type does not tell
    flag: str | None = ""  # by default made from the name. None where the command has none
    least: int | float = 0  # of a number
    name: str = ""
    kinds: tuple[Any, ...] = ()  # the members of its type

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(word for kind in self.kinds for word in get_args(kind) if type(word) is str)

    def checked(self, value: Any) -> Any:
        name = self.flag if on_command_line.get() and self.flag else self.name
        is_word = isinstance(value, str) and (value in self.words or str in self.kinds)
        if is_word or object in self.kinds or (value is None and NoneType in self.kinds):
            return value
        otherwise = "".join(f"{word!r} or " for word in self.words)
        if bool in self.kinds:
            return true_or_false(name, value)
        if int in self.kinds:
            return whole_number(name, value, self.least, otherwise)
        if float in self.kinds:
            return real_number(name, value, self.least, otherwise)
        if self.words:
            check_choice(name, value, self.words)
        if Sequence[str] not in self.kinds or not hasattr(value, "__iter__"):
            raise InputError(f"{name} is {value!r}; give it as text.")
        return [*map(str, value)]

    def parsed(self, text: str) -> Any:
        """The value of a flag, as the library takes it."""
        word = text.strip().lower()
        if word in self.words:
            return word
        if word == "none" and NoneType in self.kinds and self.default is not None:
            return None
        for kind in {int, float}.intersection(self.kinds):
            with suppress(ValueError):
                return self.checked(kind(text))
        return self.checked(text)


def option(group: str, default: Any, help: str, **more: Any) -> Any:
    """A field of a dataclass, whose annotation is the option's type."""
    return field(default=default, metadata={"option": Option(group, default, help, **more)})


@cache
def declared_in(*owners: Any) -> tuple[Option, ...]:
    """The options of these dataclasses, with the names, types and flags that their fields give."""
    options = []
    for member in (member for owner in owners for member in fields(owner)):
        if "option" not in member.metadata:
            continue
        declared = member.metadata["option"]
        is_union = get_origin(member.type) in (Union, UnionType)
        kinds = declared.kinds or (get_args(member.type) if is_union else (member.type,))
        flag = declared.flag
        if flag == "":
            prefix = "--no-" if declared.default is True else "--"
            flag = prefix + member.name.replace("_", "-")
        options.append(replace(declared, name=member.name, kinds=kinds, flag=flag))
    return tuple(options)


def with_keywords(
    options: Sequence[Option],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Let a function's `**options` be these, in its signature and in its docstring."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [option for option in options if option.name not in signature.parameters]
        parameters += [
            inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            for option in added
        ]
        names = [parameter.name for parameter in parameters if parameter.name != "self"]

        @wraps(function)
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            if unknown := keywords.keys() - names:
                name = min(unknown)
                raise TypeError(
                    f"{function.__qualname__}() got an unexpected keyword argument {name!r}; "
                    f"{suggestion(name, names)}"
                )
            with noting_reads():  # so that its result knows which files not to overwrite
                return function(*arguments, **keywords)

        call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        lines = "".join(f"{option.name}: {option.help}\n" for option in added)
        head, returns, tail = (inspect.getdoc(function) or "").partition("\nReturns:")
        call.__doc__ = head + textwrap.indent(lines, "    ") + returns + tail if returns else None
        return call

    return decorate
