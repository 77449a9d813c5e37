"""From YAML text to a Policy, or to an error that names the key and the remedy."""

import difflib
import re
from typing import Any

import msgspec
import yaml
from msgspec import inspect

from rescheduler.config.policy import Policy
from rescheduler.errors import UserError

CONFIG_MAP_KEY = "config.yaml"


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where YAML would let the last one win in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value} is set twice; remove one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def parse_policy(text: str, source: str) -> Policy:
    """Takes the config itself, or a manifest that holds it in a ConfigMap."""
    documents = _documents(text, source)
    if manifests := [each for each in documents if "kind" in each]:
        found = [each.get("data") for each in manifests if each["kind"] == "ConfigMap"]
        holders = [data for data in found if isinstance(data, dict)]
        holders = [data for data in holders if CONFIG_MAP_KEY in data] or holders
        if len(holders) != 1 or len(manifests) != len(documents):
            raise UserError(f"{source}: give the config, or one ConfigMap with {CONFIG_MAP_KEY}")
        return policy_from_data(holders[0], source)
    if len(documents) > 1:
        raise UserError(f"{source} has {len(documents)} YAML documents: join them into one")
    document = _checked(documents[0] if documents else {}, inspect.type_info(Policy), "", source)
    try:
        return msgspec.convert(document, Policy, strict=False, dec_hook=lambda to, v: to.parse(v))
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        key = f"{place.rstrip('`')}: " if place else ""
        raise UserError(f"{source}: {key}{_plain(problem)}") from None


def policy_from_data(data: dict[str, Any], source: str) -> Policy:
    """From the `data` of a ConfigMap."""
    if CONFIG_MAP_KEY not in data and len(data) != 1:
        raise UserError(f"{source} has no {CONFIG_MAP_KEY}: put the config under that key")
    return parse_policy(str(data.get(CONFIG_MAP_KEY, next(iter(data.values())))), source)


def _documents(text: str, source: str) -> list[dict[Any, Any]]:
    try:
        documents = [each for each in yaml.load_all(text, _Loader) if each is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark else ""
        problem = (mark and _unseen(text, mark.line)) or error.problem
        raise UserError(f"{source}{line}: not valid YAML: {problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None
    if not all(isinstance(each, dict) for each in documents):
        raise UserError(f"{source}: the config must be keys with values, as in `mode: observe`")
    return documents


def _unseen(text: str, line: int) -> str:
    """A cause that an editor does not show, on the line that YAML blames or the one before."""
    near = "".join(text.splitlines()[max(line - 1, 0) : line + 1])
    if "\t" in near:
        return "there is a tab; indent with spaces"
    return "there is a no-break space; retype the spaces" if "\xa0" in near else ""


def _checked(value: Any, expected: inspect.Type, path: str, source: str) -> Any:
    """Finds unknown keys and choices, which deserve a suggestion, and drops empty keys."""
    if isinstance(expected, inspect.LiteralType) and value not in expected.values:
        choices = ", ".join(map(str, expected.values))
        problem = "it is empty" if value is None else f"{value!r} is not a choice"
        raise UserError(f"{source}: {path}: {problem}: use one of {choices}")
    if isinstance(expected, inspect.VarTupleType) and isinstance(value, list):
        item = expected.item_type
        return [_checked(each, item, f"{path}[{i}]", source) for i, each in enumerate(value)]
    if not isinstance(expected, inspect.StructType) or not isinstance(value, dict):
        return value
    known = {field.encode_name: field.type for field in expected.fields}
    prefix = f"{path}." if path else ""
    for key in value:
        if key not in known:
            raise UserError(f"{source}: {prefix}{key} is not a key: {_hint(key, prefix, known)}")
    return {
        key: _checked(each, known[key], prefix + key, source)
        for key, each in value.items()
        # A template that leaves `mode:` blank must not switch on moves.
        if each is not None or isinstance(known[key], inspect.LiteralType)
    }


def _hint(key: object, prefix: str, known: dict[str, inspect.Type]) -> str:
    names = {name.lower(): name for name in known}
    for name, section in known.items():
        if isinstance(section, inspect.StructType):
            for field in section.fields:
                nested = f"{name}.{field.encode_name}"
                names.setdefault(field.encode_name.lower(), nested)
                names.setdefault(nested.lower(), nested)
    close = difflib.get_close_matches(str(key).lower(), names, n=1, cutoff=0.7)
    if not close:
        return f"the keys here are {', '.join(known)}"
    parent, _, child = names[close[0]].rpartition(".")
    return f"did you mean {child}, under {parent}?" if parent else f"did you mean {prefix}{child}?"


_WORDS = {
    "float": "a number",
    "int": "a whole number",
    "str": "text",
    "bool": "true or false",
    "object": "keys with values",
    "object | null": "keys with values",
    "array": "a list",
}


def _plain(problem: str) -> str:
    problem = re.sub(r"Object missing required field `(\w+)`", r"set \1 too", problem)
    problem = re.sub(r"`([^`]+)`", lambda found: _WORDS.get(found[1], found[1]), problem)
    return problem.replace("Expected", "give").replace(", got", ", not")
