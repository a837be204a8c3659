"""A promptfoo config, or a file of its tests, as the inputs of a suite."""

import functools
import glob
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from agency_eval.core import json_text
from agency_eval.core.columns import field_at
from agency_eval.core.documents import convert
from agency_eval.core.errors import InputError
from agency_eval.core.files import read_text
from agency_eval.core.limits import MAX_NESTING
from agency_eval.core.messages import notice, one_line, warn
from agency_eval.core.tables import TABLE_SUFFIXES, read_rows, read_table
from agency_eval.records.fields import member
from agency_eval.suites.inputs import parse_tags
from agency_eval.suites.promptfoo.assertions import checks_and_goal, warn_of_threshold
from agency_eval.suites.promptfoo.tables import as_test
from agency_eval.suites.promptfoo.values import FILE, Scope, file_at, is_code, is_file_reference
from agency_eval.wire.messages import are_messages

_TEXT_PROMPTS = (".txt", ".md", ".j2", ".json", ".yaml", ".yml")
_UNUSED_OPTIONS = ("prefix", "suffix", "transformVars", "storeOutputAs", "repeat")


class _Test(msgspec.Struct, rename="camel"):
    description: Any = None
    vars: dict[str, Any] | str | list[str] | None = None
    assertions: list[Any] | None = msgspec.field(default=None, name="assert")
    options: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    threshold: Any = None
    assert_scoring_function: Any = None
    provider_output: Any = None


def is_promptfoo(document: Any) -> bool:
    """Say whether a document is a config, or a list of tests."""
    if isinstance(document, list):
        first = document[0] if document else {}
        return isinstance(member(first, "vars"), dict) and not first.keys() & {"task", "input"}
    if not isinstance(document, dict) or document.keys() & {"inputs", "task", "input"}:
        return False
    marks = ("providers", "prompts", "defaultTest", "scenarios", "tests.0.vars")
    return any(field_at(document, mark) for mark in marks)


def promptfoo_inputs(source: Path, document: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the place and the fields of each input."""
    config = _Config(source, document)
    if config.document.get("prompts") or config.document.get("providers"):
        notice(f"{source}: a test's variables are its task. Prompts and providers are not used.")
    for place, test in config.tests():
        for variables in config.combinations(test):
            yield place, _fields(test, Scope(place, source.parent, variables), config.prompts)


def files_of_tests(source: Path, document: Any) -> list[Path]:
    """List the other files that hold a config's tests."""
    config = _Config(source, document)
    list(config.tests())
    return config.files


class _Config:
    """Gathers a config's tests from its files, scenarios and defaults."""

    def __init__(self, source: Path, document: Any) -> None:
        self._source, self._folder = source, source.parent
        self.document = {"tests": document} if isinstance(document, list) else document
        self.files: list[Path] = []
        self.prompts = self._prompts()

    def tests(self) -> Iterator[tuple[str, _Test]]:
        """Yield each test, with what it takes from its scenario and from `defaultTest`."""
        defaults = self._tests_in(self.document.get("defaultTest"), "defaultTest")
        default = next((test for _, test in defaults), _Test())
        for place, test in self._tests_in(self.document.get("tests"), "test"):
            yield place, _merged(default, test)
        for _, scenario in self._items_in(self.document.get("scenarios"), "scenario"):
            settings = self._tests_in(member(scenario, "config") or {}, "scenario's config")
            tests = self._tests_in(member(scenario, "tests") or {}, "scenario's test")
            for (_, setting), (place, test) in itertools.product(settings, tests):
                yield place, _merged(default, _merged(setting, test))

    def combinations(self, test: _Test) -> Iterator[dict[str, Any]]:
        """Yield a test's variables, once for each choice from its lists of texts or of files."""
        variables = test.vars if isinstance(test.vars, dict) else {}
        if member(test.options, "disableVarExpansion"):
            yield dict(variables)
            return
        choices = [self._choices(value) for value in variables.values()]
        for chosen in itertools.product(*choices):
            yield dict(zip(variables, chosen, strict=True))

    def _choices(self, value: Any) -> list[Any]:
        if is_file_reference(value):
            return [FILE + name for name in self._matching(value)]
        is_a_choice = isinstance(value, list) and value and isinstance(value[0], str)
        return list(value) if is_a_choice else [value]

    def _matching(self, reference: str) -> list[str]:
        """List the files that a pattern names, or the pattern itself if there are none."""
        pattern = reference.removeprefix(FILE)
        return sorted(glob.glob(pattern, root_dir=self._folder, recursive=True)) or [pattern]

    def _tests_in(self, written: Any, what: str) -> Iterator[tuple[str, _Test]]:
        for place, item in self._items_in(written, what):
            if member(item, "path") is not None:
                raise InputError(f"{place}: its tests are made by code. Save them in a file.")
            test = convert(item, _Test, place)
            if test.vars and not isinstance(test.vars, dict):
                files = self._items_in(test.vars, what)
                test.vars = {name: value for _, each in files for name, value in each.items()}
            test.assertions = [self._resolved(place, each) for each in test.assertions or ()]
            yield place, test

    def _items_in(self, written: Any, what: str) -> Iterator[tuple[str, Any]]:
        """Yield what is written in place, and the rows of each file that is named in its place."""
        items = written if isinstance(written, list) else [written]
        for number, item in enumerate(items, 1):
            place = f"{self._source}, {what} {number}"
            if isinstance(item, str):
                for name in self._matching(item):
                    yield from self._rows_of(file_at(place, self._folder, name))
            elif item is not None:
                yield place, self._resolved(place, item)

    def _rows_of(self, path: Path) -> Iterator[tuple[str, Any]]:
        self.files.append(path)
        if path.suffix.lower() not in TABLE_SUFFIXES:
            return read_rows(path, ())
        names = {name for prompt in self.prompts or () for name in _names_in(prompt)}
        rows = read_table(path, {"__expected", "__expected1", *names}, has_any_header=True)
        return ((place, as_test(place, row)) for place, row in rows)

    def _resolved(self, place: str, item: Any, depth: int = 0) -> Any:
        """Replace a `$ref` by the part of the config that it points to."""
        if (reference := member(item, "$ref")) is None:
            return item
        found = None
        if str(reference).startswith("#/") and depth < MAX_NESTING:
            found = field_at(self.document, reference[2:].replace("/", "."))
        if found is None:
            raise InputError(f"{place}: $ref {reference!r:.60} is not in this file. Write it out.")
        return self._resolved(place, found, depth + 1)

    def _prompts(self) -> list[str] | None:
        """Return the prompts' templates, or None unless each is text that is at hand."""
        written = self.document.get("prompts")
        templates = []
        for prompt in written if isinstance(written, list) else [written]:
            text = member(prompt, "raw") or member(prompt, "id") or prompt
            if not isinstance(text, str) or is_code(text):
                return None
            if is_file_reference(text) or text.endswith(_TEXT_PROMPTS):
                try:
                    text = read_text(file_at(str(self._source), self._folder, text))
                except InputError:
                    return None
            templates.append(text)
        return templates or None


def _merged(base: _Test, test: _Test) -> _Test:
    def joined(name: str) -> dict[str, Any]:
        return {**(getattr(base, name) or {}), **(getattr(test, name) or {})}

    inherited = [] if member(test.options, "disableDefaultAsserts") else base.assertions
    return _Test(
        description=test.description or base.description,
        vars=joined("vars"),
        assertions=[*(inherited or ()), *(test.assertions or ())],
        options=joined("options"),
        metadata=joined("metadata"),
        threshold=base.threshold if test.threshold is None else test.threshold,
        assert_scoring_function=test.assert_scoring_function or base.assert_scoring_function,
        provider_output=test.provider_output,
    )


def _fields(test: _Test, scope: Scope, prompts: list[str] | None) -> dict[str, Any]:
    """Write a test as an input."""
    options, metadata = test.options or {}, test.metadata or {}
    _warn_of_unused(test, options)
    scope.load_variables()
    assertions = test.assertions or []
    if options.get("transform") or options.get("postprocess"):
        warn("promptfoo's transform is not applied, and nor are the assertions on its result.")
        assertions = []
    checks, goal = checks_and_goal(assertions, scope)
    described = {"description": test.description} if test.description else {}
    return {
        "task": _task(scope, prompts),
        "goal": goal,
        "checks": checks,
        "tags": parse_tags(metadata.get("tags"), metadata.get("category")),
        "metadata": metadata | described,
        "vars": scope.variables,
    }


def _warn_of_unused(test: _Test, options: dict[str, Any]) -> None:
    if test.threshold is not None:
        warn_of_threshold()
    unused = {name: options.get(name) for name in _UNUSED_OPTIONS}
    unused["assertScoringFunction"] = test.assert_scoring_function
    unused["providerOutput"] = test.provider_output
    for name, value in unused.items():
        if value:
            warn(f"promptfoo's {name} is not applied.")


def _task(scope: Scope, prompts: list[str] | None) -> Any:
    """Return a test's one variable, or an object of several.

    One that no prompt has is left out, since it may be the answer that an assertion looks for.
    """
    own = {name: value for name, value in scope.variables.items() if not name.startswith("_")}
    in_prompts = {name for prompt in prompts or () for name in _names_in(prompt)}
    if in_prompts & own.keys():
        own = {name: value for name, value in own.items() if name in in_prompts}
    elif prompts and len(prompts) == 1 and not own:
        return prompts[0]
    elif len(own) > 1:
        for name in scope.asserted & own.keys():
            warn(
                f"the variable {one_line(name)!r} is in an assertion, and the agent is given it "
                "too. To give it only one, pass --task-column vars.NAME."
            )
    if not own:
        raise InputError(f"{scope.place}: has no `vars` to give the agent. Add them.")
    if len(own) > 1:
        return own
    (value,) = own.values()
    return value if isinstance(value, dict) or are_messages(value) else json_text.as_text(value)


@functools.lru_cache(maxsize=64)
def _names_in(template: str) -> frozenset[str]:
    """Gather the words within a template's tags, among which are its variables."""
    tags = re.findall(r"\{[{%]([^{}]*)\}", template)
    return frozenset(re.findall(r"\w+", " ".join(tags)))
