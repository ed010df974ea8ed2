"""A digest of a user's functions, so that a stored fit is not taken for one of changed code."""

import hashlib
import inspect
import types
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np


def code_digest(functions: Mapping[str, Any]) -> str:
    return hashlib.sha256(_identity(functions, set()).encode()).hexdigest()[:16]


def _identity(thing: Any, seen: set[int]) -> str:
    """Text that changes when a function's code, or a value or function that it refers to, does."""
    if isinstance(thing, Mapping):
        return repr([(key, _identity(value, seen)) for key, value in thing.items()])
    if isinstance(thing, list | tuple):
        return repr([_identity(value, seen) for value in thing])
    if isinstance(thing, set | frozenset):
        return repr(sorted(_identity(value, seen) for value in thing))
    if isinstance(thing, np.ndarray):
        return repr(thing.tolist())
    if isinstance(thing, types.CodeType):
        return _identity((thing.co_code, thing.co_names, thing.co_consts), seen)
    if isinstance(thing, partial):
        return _identity((thing.func, thing.args, thing.keywords), seen)
    if isinstance(thing, types.ModuleType | type | np.ufunc | types.BuiltinFunctionType):
        return thing.__name__
    if not (callable(thing) or hasattr(thing, "__dict__")):
        return repr(thing)
    if id(thing) in seen:
        return "again"
    seen.add(id(thing))
    function = inspect.unwrap(thing)
    if not isinstance(function, types.FunctionType):
        call = type(function).__call__
        state = getattr(function, "__dict__", {})
        parts = (getattr(function, "__self__", None), getattr(function, "__func__", None))
        return _identity((type(function), call if inspect.isfunction(call) else None, state, parts), seen)
    if "site-packages" in function.__code__.co_filename:
        return f"{function.__module__}.{function.__qualname__}"
    referred = inspect.getclosurevars(function)
    values = dict(sorted({**referred.nonlocals, **referred.globals}.items()))
    return _identity((function.__code__, function.__defaults__, function.__kwdefaults__, values), seen)
