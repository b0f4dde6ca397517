"""`BONEAGE_*` variables."""

import difflib
import json
import os
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

ENV_PREFIX = "BONEAGE_"


def overridden(stated: Any, variables: Any) -> Any:
    """Key by key. BONEAGE_DESTINATIONS__0__PASSWORD reaches into the file's first destination."""
    if isinstance(variables, str) and variables.startswith("["):  # pydantic leaves lists inside a list's items as text
        with suppress(ValueError):
            return json.loads(variables)
    if not isinstance(variables, dict):
        return variables
    if variables and all(key.isdigit() for key in variables):
        numbered = {str(number): item for number, item in enumerate(stated if isinstance(stated, list) else ())}
        numbered |= {key: overridden(numbered.get(key), value) for key, value in variables.items()}
        return [numbered[key] for key in sorted(numbered, key=int)]
    stated = stated if isinstance(stated, dict) else {}
    return stated | {key: overridden(stated.get(key), value) for key, value in variables.items()}


def misspelt_variable(settings: type[BaseModel]) -> str | None:
    """Only near misses are errors, since Kubernetes and others add BONEAGE_* variables of their own."""
    known = list(settings.model_fields)
    for name, field in settings.model_fields.items():
        known += [f"{name}__{key}" for key in getattr(field.annotation, "model_fields", ())]
    for variable in os.environ:
        name = variable.lower().removeprefix(ENV_PREFIX.lower())
        if not variable.upper().startswith(ENV_PREFIX) or name.split("__")[0] in settings.model_fields:
            continue
        if "tcp://" not in os.environ[variable] and (close := difflib.get_close_matches(name, known, 1, 0.85)):
            return f"{variable}: no such setting (did you mean {ENV_PREFIX}{close[0].upper()}?)"
    return None
