"""Assigns a parameter file's sections to the nodes. ROS itself silently ignores a misspelled node or parameter name."""

from __future__ import annotations

import dataclasses
import re
from typing import Any, Mapping

from cap_core.errors import CapError
from cap_core.utils.public_keys import get_key
from cap_core.utils.settings import require_known
from cap_ros.builtin_parameters import USE_SIM_TIME, is_builtin_parameter
from cap_ros.parameter_file import load_parameter_file

_WILDCARD_NODE = "**"


def read_parameter_file(path: str, config_types: Mapping[str, type]) -> dict[str, dict[str, Any]]:
    """Return each node's parameters by public key. `config_types` maps node names to config dataclasses.

    A parameter under `/**` goes to every node that declares it, unless that node's own section sets it. Of ROS's
    built-in parameters, only `use_sim_time` is returned.
    """
    sections = _load_sections(path)
    require_known(f"node in {path}:", sections, [*config_types, _WILDCARD_NODE])
    keys_by_node = {name: {USE_SIM_TIME, *map(get_key, dataclasses.fields(cls))} for name, cls in config_types.items()}
    wildcard_parameters = sections.get(_WILDCARD_NODE, {})
    require_known("parameter", wildcard_parameters, sorted(set().union(*keys_by_node.values())))
    return {
        name: {**{key: value for key, value in wildcard_parameters.items() if key in keys}, **sections.get(name, {})}
        for name, keys in keys_by_node.items()
    }


def _load_sections(path: str) -> dict[str, dict[str, Any]]:
    """Return the parameters by node name. The nodes have no namespace, so `/**/x` is `x`, and `/*` is `/**`."""
    sections: dict[str, dict[str, Any]] = {}
    for pattern, parameters in load_parameter_file(path).items():
        name = re.sub(r"^(\*\*/)+", "", pattern)
        section = sections.setdefault(_WILDCARD_NODE if name == "*" else name, {})
        for key, value in parameters.items():
            if key in section:
                raise CapError(f"In the parameter file {path}, '/{pattern}' sets '{key}' again. Remove one of the two.")
            if key == USE_SIM_TIME or not is_builtin_parameter(key):
                section[key] = value
    return sections
