"""Functions that need no derivative rule: they move references, make text, or report."""

import bisect
import builtins
import collections
import dataclasses
import functools
import heapq
import itertools
import json
import operator
import time
import types
import warnings

import numpy as np

from adjoint.ops.effects import CLOCKS
from adjoint.ops.registry import Action, Mover, available, like, without_rule
from adjoint.ops.traits import Trait
from adjoint.runtime import language, trees

without_rule(
    *available(builtins, "isinstance issubclass type id hash callable super slice range dir object"),
    *available(builtins, "property staticmethod classmethod ord chr hasattr delattr"),
    *available(bisect, "bisect bisect_left bisect_right insort insort_left insort_right"),
    *available(heapq, "heappush heappop heapify heapreplace heappushpop"),
    *available(operator, "is_ is_not delitem itemgetter attrgetter methodcaller"),
    *available(functools, "partial wraps update_wrapper lru_cache cache cmp_to_key"),
    *available(dataclasses, "fields is_dataclass field"),
    *available(language, "merge_keywords import_name positional_name without_keys"),
    *available(language, "matches_sequence matches_mapping"),
    trees.attributes, types.SimpleNamespace, types.MethodType, types.MappingProxyType,
    itertools.repeat, collections.namedtuple,
    object.__new__, object.__init__, np.errstate, np.printoptions, np.lib.stride_tricks.as_strided, np.ndindex,
    effect=Mover(),
)  # fmt: skip
without_rule(
    *available(builtins, "tuple set frozenset enumerate any all"),
    *available(
        itertools, "islice cycle tee combinations combinations_with_replacement permutations pairwise batched"
    ),
    *available(collections, "deque Counter"),
    language.unpack,
    effect=Mover(iterates=(0,)),
)
without_rule(language.assemble, effect=Mover(), traits=Trait.DENSE)
without_rule(getattr, traits=Trait.DENSE)
like(tuple, list, traits=Trait.DENSE | Trait.LINEAR)
without_rule(sorted, itertools.groupby, effect=Mover(iterates=(0,), keyed=True))
without_rule(heapq.nsmallest, heapq.nlargest, tuple.__new__, effect=Mover(iterates=(1,), keyed=True))
without_rule(
    zip, *available(itertools, "zip_longest chain product compress"), effect=Mover(iterates=slice(0, None))
)
without_rule(
    map,
    filter,
    *available(itertools, "takewhile dropwhile filterfalse"),
    effect=Mover(iterates=slice(1, None), calls=(0,)),
)
without_rule(collections.OrderedDict, effect=Mover(entries=0))
without_rule(collections.defaultdict, effect=Mover(calls=(0,), entries=1))

without_rule(
    *available(builtins, "str repr ascii format"),
    *available(np, "array2string array_str array_repr format_float_positional format_float_scientific"),
    json.dumps,
    *available(language, "format_field join_text"),
    effect=Action.FORMATS,
)
without_rule(
    print,
    breakpoint,
    warnings.warn,
    time.sleep,
    *(getattr(time, name) for name in CLOCKS),
    effect=Action.REPORTS,
)
