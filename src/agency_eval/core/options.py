"""Options, each declared once for Python, the command line and settings.

A group of options is a dataclass whose fields are made by `option`. A command's options inherit
from its groups, so they can be passed wherever one of those is wanted.
"""

import dataclasses
import enum
import functools
import inspect
import os
import tomllib
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType, NoneType, UnionType
from typing import Annotated, Any, ClassVar, ParamSpec, Self, TypeVar

import msgspec

from agency_eval.core import json_text
from agency_eval.core.errors import InputError
from agency_eval.core.files import read_text
from agency_eval.core.messages import nearest_hint

P = ParamSpec("P")
R = TypeVar("R")
Group = TypeVar("Group", bound="Options")

NO_PAIRS: Mapping[str, Any] = MappingProxyType({})


class Heading(enum.Enum):
    """The headings of `--help`, in the order in which they are shown."""

    AGENT = "The agent"
    BASELINE = "The baseline"
    READING = "What to read"
    RUNNING = "Running"
    WORLD = "A trial's world"
    GATEWAY = "The agent's model calls"
    STORED_RUNS = "Stored runs"
    DECISION = "The decision and the gate"
    WRITING = "What to write"
    JUDGE = "The judge"
    CALLS = "Calls and cost"
    COLUMNS = "Fields that have other names"


class UnknownKeyword(InputError, TypeError):
    """A function was given a keyword that it doesn't take."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Option:
    """One option: a keyword in Python, a flag, and perhaps a setting."""

    help: str
    flag: str = ""
    """Its long flag. The default is its name, with hyphens."""
    short_flag: str | None = None
    metavar: str | None = None
    heading: Heading | None = None
    """The default is its group's."""
    default_text: str | None = None
    """What `--help` calls the default, where its value doesn't say."""
    if_bare: str | None = None
    """The value of a flag that is given without one, if that is allowed."""
    checked_as: Any = None
    """The type that a value must have, where that is not the field's own."""
    is_setting: bool = False
    """Whether the environment and `pyproject.toml` can give it too."""
    is_python_only: bool = False
    name: str = ""
    default: Any = None

    @property
    def kind(self) -> Any:
        """The plain type of a value, such as `int` or `Sequence[str]`."""
        kind = self.checked_as
        while typing.get_origin(kind) in (Annotated, typing.Union, UnionType):
            kind = next(part for part in typing.get_args(kind) if part is not NoneType)
        return kind

    @property
    def takes_many(self) -> bool:
        return typing.get_origin(self.kind) is Sequence

    @property
    def takes_pairs(self) -> bool:
        return typing.get_origin(self.kind) is Mapping

    def checked(self, value: Any, place: str) -> Any:
        """Return a value as this option's type. Raises InputError, which names `place`."""
        if self.checked_as is Any:
            return value
        if self.takes_many and isinstance(value, str | os.PathLike):
            value = [value]
        try:
            if self.takes_pairs and isinstance(value, str):
                value = json_text.decode(value)
            plain = msgspec.to_builtins(value, enc_hook=_plain)
            return msgspec.convert(plain, self.checked_as, strict=False)
        except (TypeError, ValueError) as error:
            # A list or a table may hold a key.
            shown = repr(value) if isinstance(value, str | int | float) else "its value"
            raise InputError(f"{place}: {shown} is not allowed. {error}.") from None


def option(default: Any, help: str, **details: Any) -> Any:
    """Declare a field of a group as an option. `details` are the other fields of `Option`."""
    metadata = {Option: Option(help=help, default=default, **details)}
    if default is NO_PAIRS:
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def path_option(default: Any, help: str, metavar: str = "PATH", **details: Any) -> Any:
    """Declare an option that takes a text or a `Path`, and holds a text."""
    return option(default, help, metavar=metavar, checked_as=str, **details)


def argument(help: str, checked_as: Any = str) -> Any:
    """Declare a field that must be given, and that is no flag."""
    declared = Option(help=help, checked_as=checked_as, is_python_only=True)
    return dataclasses.field(metadata={Option: declared})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The base of every group."""

    heading: ClassVar[Heading | None] = None
    given: frozenset[str] = dataclasses.field(default=frozenset(), compare=False, repr=False)
    """The options that the caller passed. The others are settings or defaults."""

    @classmethod
    def read(cls, arguments: Mapping[str, Any]) -> Self:
        """Check a caller's keywords, of which None is the same as leaving one out.

        An argument beats the environment, which beats `pyproject.toml`.
        """
        declared = options_of(cls)
        values = {}
        for place, name, value in _settings(cls):
            setting = declared[name]
            if setting.checked_as is Any:  # Only Python can pass an object in place of a name.
                setting = dataclasses.replace(setting, checked_as=str)
            values[name] = setting.checked(value, place)
        for name, value in arguments.items():
            if name not in declared:
                hint = nearest_hint(name, list(declared))
                raise UnknownKeyword(f"unexpected keyword argument {name!r}. {hint}")
            if value is not None:
                values[name] = declared[name].checked(value, declared[name].flag)
        given = frozenset(name for name, value in arguments.items() if value is not None)
        return cls(**values, given=given)

    @classmethod
    def from_stored(cls, stored: Any) -> Self:
        """Read what `stored_form` returned. Raises ValueError for anything else."""
        members = msgspec.convert(stored, dict[str, Any])
        values = {}
        for field in _fields(cls):
            if (value := members.get(_camel_case(field.name))) is not None:
                declared = options_of(cls).get(field.name)
                kind = declared.checked_as if declared else field.type
                values[field.name] = msgspec.convert(value, kind)
        return cls(**values)

    def stored_form(self) -> dict[str, Any]:
        """Return the options that are not at their default, under camelCase names."""
        defaults = type(self)()
        return {
            _camel_case(name): value
            for name, value in self.values().items()
            if value != getattr(defaults, name) and value != []
        }

    def values(self) -> dict[str, Any]:
        """Return every field's value by its name."""
        return {field.name: getattr(self, field.name) for field in _fields(type(self))}

    def part(self, group: type[Group]) -> Group:
        """Return the options of one of the groups that these inherit from."""
        values = {field.name: getattr(self, field.name) for field in _fields(group)}
        return group(**values, given=self.given.intersection(values))

    def with_earlier(self, earlier: Mapping[str, Any]) -> Self:
        """Take each option that was not given from those of an earlier call."""
        declared = options_of(type(self))
        values = {
            name: declared[name].checked(value, f"the stored {declared[name].flag}")
            for name, value in earlier.items()
            if name in declared and name not in self.given
        }
        return dataclasses.replace(self, **values, given=self.given.union(values))


_options_by_group: dict[type[Options], dict[str, Option]] = {}


def options_of(group: type[Options]) -> dict[str, Option]:
    """Return the options of a group by name, with all that their declarations leave out."""
    if group in _options_by_group:
        return _options_by_group[group]
    found = {}
    for field in dataclasses.fields(group):
        if declared := field.metadata.get(Option):
            owner = next(cls for cls in group.__mro__ if field.name in inspect.get_annotations(cls))
            found[field.name] = dataclasses.replace(
                declared,
                name=field.name,
                flag=declared.flag or "--" + field.name.replace("_", "-"),
                heading=declared.heading or getattr(owner, "heading", None),
                checked_as=declared.checked_as or field.type,
            )
    return _options_by_group.setdefault(group, found)


def takes(group: Callable[P, Group]) -> Callable[[Callable[[Group], R]], Callable[P, R]]:
    """Turn a function of a group of options into one that takes them as its arguments."""
    options_class: Any = group
    declared = options_of(options_class)

    def decorate(function: Callable[[Group], R]) -> Callable[P, R]:
        signature = inspect.Signature(
            list(_parameters(options_class)),
            return_annotation=inspect.signature(function).return_annotation,
        )

        @functools.wraps(function)
        def with_arguments(*args: P.args, **kwargs: P.kwargs) -> R:
            known = {name: value for name, value in kwargs.items() if name in declared}
            arguments = signature.bind(*args, **known).arguments
            for parameter in signature.parameters.values():
                if parameter.kind is parameter.VAR_POSITIONAL:
                    arguments.setdefault(parameter.name, ())
            return function(options_class.read(kwargs | arguments))

        lines = (f"    {name}: {declared[name].help}" for name in signature.parameters)
        summary = inspect.getdoc(function)
        with_arguments.__doc__ = "\n".join([f"{summary}\n\nArgs:", *lines])
        with_arguments.__dict__["__signature__"] = signature
        return with_arguments

    return decorate


def _parameters(group: type[Options]) -> Iterator[inspect.Parameter]:
    """Yield the group's options as the parameters of a function, the positional ones first."""
    declared = options_of(group)
    for parameter in inspect.signature(group).parameters.values():
        if (found := declared.get(parameter.name)) is None:
            continue
        if parameter.default is not parameter.empty:
            yield parameter.replace(default={} if found.default is NO_PAIRS else found.default)
        elif found.takes_many:
            yield parameter.replace(kind=parameter.VAR_POSITIONAL)
        else:
            yield parameter


def _fields(group: type[Options]) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(group) if field.name != "given"]


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def _plain(value: Any) -> Any:
    """Convert what msgspec doesn't know. Raises TypeError unless it is a mapping or a path."""
    return dict(value) if isinstance(value, Mapping) else os.fspath(value)


def _settings(group: type[Options]) -> Iterator[tuple[str, str, Any]]:
    """Yield the place, name and value of each setting: the project's, then the environment's."""
    groups = [cls for cls in group.__mro__ if issubclass(cls, Options)]
    known = {name for cls in groups for name, found in options_of(cls).items() if found.is_setting}
    taken = [name for name, found in options_of(group).items() if found.is_setting]
    if not taken:
        return
    for place, name, value in _project_settings(options_of(group)):
        if name not in known:
            raise InputError(f"{place}: unknown setting. {nearest_hint(name, sorted(known))}")
        if name in taken:
            yield place, name, value
    for name in taken:
        variable = f"AGENCY_EVAL_{name.upper()}"
        if value := os.environ.get(variable):
            yield variable, name, value


def _project_settings(declared: Mapping[str, Option]) -> Iterator[tuple[str, str, Any]]:
    here = Path.cwd()
    candidates = (folder / "pyproject.toml" for folder in (here, *here.parents))
    path = next((path for path in candidates if path.is_file()), None)
    if path is None:
        return
    try:
        project = tomllib.loads(read_text(path))
        tools = msgspec.convert(project.get("tool", {}), dict[str, Any])
        table = msgspec.convert(tools.get("agency-eval", {}), dict[str, Any])
    except ValueError as error:
        raise InputError(f"{path}: {error}. Fix the file.") from None
    for key, value in table.items():
        name = key.replace("-", "_")
        names_a_file = name in declared and declared[name].metavar == "FILE"
        if names_a_file and isinstance(value, str):
            value = str(path.parent / value)
        yield f"{path}: [tool.agency-eval] {key}", name, value
