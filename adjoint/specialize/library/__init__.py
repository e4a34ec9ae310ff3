"""Handlers for the functions that need more than a rule, since they look at what the specialiser knows.

A handler is `handler(s, f, *args, **kwargs)` under `@handles(f)`. Importing this package registers them all.
"""

from adjoint.specialize.library import (  # noqa: F401
    arrays,
    builtins,
    containers,
    copies,
    definitions,
    draws,
    iterators,
    jitted,
    keys,
    objects,
    operators,
    queues,
)
