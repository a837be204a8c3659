"""YAML read as JSON with a lighter syntax: `no`, `007` and dates stay text."""

import contextlib
import re
from typing import Any

import yaml

from agency_eval.core.columns import LIST_KEYS, USUAL_NAMES, column_key
from agency_eval.core.limits import MAX_NESTING, MAX_SUITE_BYTES, MEGABYTE

_TAG = "tag:yaml.org,2002:"
# Whatever these look like, their values are words: `id: 1.10` is not `id: 1.1`.
_TEXT_KEYS = {
    *(
        column_key(name)
        for role in ("id", "task", "goal", "tags")
        for name in USUAL_NAMES[role].split()
    ),
    *("contains", "notcontains", "matches", "content", "text", "path"),
}
_COMPARED_KEYS = {*map(column_key, USUAL_NAMES["expected"].split()), "answer", "equals"}
_OUR_PARTS = ("inputs", "checks", *LIST_KEYS)
_MAX_ALIASED_VALUES = 5_000_000

_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    yaml_implicit_resolvers: dict[str, Any] = {}
    yaml_constructors = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if tag is None
        or tag.removeprefix(_TAG) in ("null", "bool", "int", "float", "str", "seq", "map")
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem="a repeated or nested key", problem_mark=key.start_mark
                )
            seen.add(key.value)
            if key.tag != f"{_TAG}merge":
                key.tag = f"{_TAG}str"
        return super().construct_mapping(node, deep)


for _name, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(0|[1-9][0-9]{0,17})",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,2})|-?(0|[1-9][0-9]*)\.[0-9]+",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)


def parse_yaml(text: str) -> Any:
    """Parse YAML text, or raise ValueError with the line at fault."""
    try:
        _check_size(text)
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _keep_words_as_text(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        # Spelled out, so that a tab or a no-break space can be seen.
        line = "".join(text.splitlines()[number : number + 1])[:40]
        raise ValueError(f"line {number + 1}: {error.problem}, in {line!r}") from None
    except (yaml.YAMLError, LookupError) as error:
        raise ValueError(str(error).splitlines()[0]) from None


def _keep_words_as_text(node: yaml.Node) -> None:
    """Mark ids, tasks and the like as text, but nothing in the user's own data below them."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_words_as_text(item)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            _keep_field_as_text(column_key(str(key.value)), value)


def _keep_field_as_text(name: str, node: yaml.Node) -> None:
    is_list = isinstance(node, yaml.SequenceNode)
    if is_list and name in ("tags", "turns"):
        for item in node.value:
            if isinstance(item, yaml.ScalarNode):
                item.tag = f"{_TAG}str"
    elif name == "filecontains" or (is_list and name in (*_OUR_PARTS, "task", "input")):
        _keep_words_as_text(node)
    elif _is_meant_as_text(name, node):
        node.tag = f"{_TAG}str"


def _is_meant_as_text(name: str, node: yaml.Node) -> bool:
    if name in _COMPARED_KEYS and node.tag == f"{_TAG}float":
        # 3.10 may be a version, and as text it still equals the number.
        return bool(node.value != _shortest(node.value))
    is_scalar = isinstance(node, yaml.ScalarNode) and node.value != ""
    return name in _TEXT_KEYS and is_scalar and node.tag != f"{_TAG}null"


def _shortest(number: str) -> str:
    with contextlib.suppress(ValueError, TypeError):
        return repr(float(number))
    return number


def _check_size(text: str) -> None:
    """Measure the document as it would be with its aliases written out, without doing so."""
    anchors: dict[str, tuple[int, int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    depths = [0]
    values = characters = aliased = 0
    for event in yaml.parse(text, Loader=_Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            depths.append(0)
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            depth = depths.pop() + 1
            depths[-1] = max(depths[-1], depth)
            anchors[anchor or ""] = (values - values_before, characters - characters_before, depth)
        elif isinstance(event, yaml.ScalarEvent):
            values, characters = values + 1, characters + len(event.value)
            anchors[event.anchor or ""] = (1, len(event.value), 0)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors or any(event.anchor == item[0] for item in opened):
                raise ValueError(f"the alias *{event.anchor} is unknown or circular")
            more_values, more_characters, depth = anchors[event.anchor]
            values, characters = values + more_values, characters + more_characters
            aliased += more_values
            depths[-1] = max(depths[-1], depth)
        if len(opened) + depths[-1] > MAX_NESTING:
            raise ValueError(f"nested more than {MAX_NESTING} levels deep")
        if aliased > _MAX_ALIASED_VALUES or characters > MAX_SUITE_BYTES:
            raise ValueError(
                f"its aliases expand past {_MAX_ALIASED_VALUES:,} values or "
                f"{MAX_SUITE_BYTES // MEGABYTE} MB"
            )
