"""Parses ROS 2 parameter files with the value types of ROS's own parser, `rcl_yaml_param_parser`.

Unlike that parser, this one rejects a repeated node or parameter, and accepts YAML aliases and empty sections.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Iterator

import yaml

from cap_core.errors import CapError

_PARAMETERS_KEY = "ros__parameters"
_MERGE_KEY = "<<"
_STRING_TAG = "tag:yaml.org,2002:str"
_BOOLEANS = {
    spelling: value
    for value, words in ((True, ("y", "yes", "true", "on")), (False, ("n", "no", "false", "off")))
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_INTEGER_PATTERNS = {16: r"[-+]?0[xX][0-9a-fA-F]+", 8: r"[-+]?0[0-7]*", 10: r"[-+]?[1-9][0-9]*"}
_DECIMAL_FLOAT_PATTERN = r"(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)"
_YAML_FLOAT_PATTERN = r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"


# ROS uses libyaml, which accepts tabs between tokens. PyYAML's pure-Python scanner does not.
class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    DEFAULT_SCALAR_TAG = "?"  # Distinguishes an untagged scalar from one with `!!str`.


def load_parameter_file(path: str) -> dict[str, dict[str, Any]]:
    """Return the parameters of each node, by node name without a leading slash. Nested names are joined with dots.

    Raises:
        CapError: The file is unreadable or malformed, or it repeats a node or a parameter.
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            documents = list(yaml.compose_all(file, _Loader))
        sections = [section for document in documents for section in _walk_sections(document, "", 0)]
        _require_unique("node", sections)
        return {name: _parse_parameters(section) for name, _, section in sections}
    except OSError as error:
        raise CapError(f"Cannot read the parameter file {path} ({error.strerror}). Check its path.") from None
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise CapError(f"The parameter file {path} is not valid YAML. Correct it: {cause}") from None
    except RecursionError:
        raise CapError(f"In the parameter file {path}, an alias refers to its own parent. Remove it.") from None
    except CapError as error:
        raise CapError(f"In the parameter file {path}, {error}") from None


def parse_integer(text: str) -> int | None:
    """Parse `text` as ROS does, where a leading 0x is hexadecimal and a leading 0 is octal. None if it is invalid."""
    for base, pattern in _INTEGER_PATTERNS.items():
        if re.fullmatch(pattern, text):
            return int(text, base)
    return None


def _walk_sections(node: yaml.Node, name: str, line: int) -> Iterator[tuple[str, int, yaml.Node]]:
    """Yield (node name, its line, value of `ros__parameters`). The keys above `ros__parameters` form the name."""
    entries = _list_entries(node, "key" if name else "node")
    if name and not entries:
        yield name, line, node
    for key, key_line, value in entries:
        if key == _PARAMETERS_KEY and name:
            yield name, line, value
        elif key != _PARAMETERS_KEY and (not name or _contains_section(value)):
            yield from _walk_sections(value, f"{name}/{key}".lstrip("/"), key_line)
        else:
            raise CapError(
                f"'{key}' on line {key_line} is misplaced. "
                f"Put parameters under a node name and then `{_PARAMETERS_KEY}`, with two underscores."
            )


def _contains_section(node: yaml.Node) -> bool:
    return isinstance(node, yaml.MappingNode) and any(
        key.value == _PARAMETERS_KEY or _contains_section(value) for key, value in node.value
    )


def _parse_parameters(section: yaml.Node) -> dict[str, Any]:
    entries = list(_walk_parameters(section, ""))
    _require_unique("parameter", entries)
    return {name: _parse_value(value, name, line) for name, line, value in entries}


def _walk_parameters(node: yaml.Node, prefix: str) -> Iterator[tuple[str, int, yaml.Node]]:
    for key, line, value in _list_entries(node, "parameter"):
        if isinstance(value, yaml.MappingNode) and value.value:
            yield from _walk_parameters(value, f"{prefix}{key}.")
        else:
            yield prefix + key, line, value


def _list_entries(node: yaml.Node, kind: str) -> list[tuple[str, int, yaml.Node]]:
    """Return (key, line, value) for each entry of a mapping, with `<<` expanded. `kind` names the keys in errors."""
    if isinstance(node, yaml.ScalarNode) and node.value in ("", "~", "null"):
        return []
    if not isinstance(node, yaml.MappingNode) or not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
        raise CapError(f"line {node.start_mark.line + 1} must have `name: value` entries. See config/cap.yaml.")
    entries = [(key.value, key.start_mark.line + 1, value) for key, value in node.value]
    _require_unique(kind, entries)
    entries_by_key = {entry[0]: entry for entry in entries}
    if merge_entry := entries_by_key.pop(_MERGE_KEY, None):
        merged = merge_entry[2]
        for mapping in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
            for entry in _list_entries(mapping, kind):
                entries_by_key.setdefault(entry[0], entry)
    return list(entries_by_key.values())


def _require_unique(kind: str, entries: list[tuple[str, int, yaml.Node]]) -> None:
    lines: dict[str, int] = {}
    for name, line, _ in entries:
        if name in lines:
            raise CapError(f"the {kind} '{name}' is on line {lines[name]} and again on line {line}. Merge the two.")
        lines[name] = line


def _parse_value(node: yaml.Node, name: str, line: int) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_parse_value(element, name, line) for element in node.value]
    if not isinstance(node, yaml.ScalarNode):
        return {}
    if node.style in ("'", '"') or node.tag == _STRING_TAG:
        return node.value
    if not node.value:
        raise CapError(f"'{name}' on line {line} has no value. Remove it, or write \"\" for an empty string.")
    return _parse_plain_scalar(node.value)


def _parse_plain_scalar(text: str) -> bool | int | float | str:
    """Return an unquoted value. ROS has no dates, nulls, base-60 numbers or digit separators, so those are strings."""
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if (integer := parse_integer(text)) is not None:
        return integer
    if re.fullmatch(_YAML_FLOAT_PATTERN, text):
        return float(text.replace(".", ""))
    return float(text) if re.fullmatch(_DECIMAL_FLOAT_PATTERN, text) else text
