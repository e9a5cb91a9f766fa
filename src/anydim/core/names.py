"""Looking things up by the names that users type."""

import difflib
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from anydim.core.errors import AnydimError


def unknown(kind: str, name: object, known: Iterable[object]) -> AnydimError:
    """The error for a name that does not exist, listing the nearest ones that do."""
    spelled = {str(option).casefold(): str(option) for option in known}
    close = difflib.get_close_matches(str(name).casefold(), spelled, n=3)
    nearest = close or difflib.get_close_matches(str(name).casefold(), spelled, n=15, cutoff=0)
    listed = ", ".join(repr(spelled[option]) for option in nearest)
    hint = f"did you mean {listed}?" if close else f"choose from {listed}"
    return AnydimError(f"no {kind} named {name!r}; {hint}")


def resolve(kind: str, name: str, registry: Mapping[str, Any]) -> Any:
    """A registered object, or the one that `package.module:Name` points to."""
    if name in registry:
        return registry[name]
    if ":" not in name:
        raise unknown(kind, name, registry)
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise AnydimError(f"cannot import the {kind} {name!r}: {error}") from error


def invalid(subject: object, error: ValidationError) -> AnydimError:
    """Pydantic's findings as one line."""
    faults = (
        ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
        for fault in error.errors()
    )
    return AnydimError(f"{subject}: {'; '.join(faults)}")


def first_few(names: Iterable[str], most: int) -> str:
    """A list for a message, such as "a, b and 3 more"."""
    names = list(names)
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")
