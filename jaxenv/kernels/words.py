"""Bytes that a function reads or writes four at a time. XLA is slow to make words of them, and a kernel need not."""

import collections
from typing import Any

import numpy as np
from jax.extend.core.primitives import bitcast_convert_type_p


def in_words(traced: Any) -> Any:
    """The jaxpr without its casts from an input's bytes to uint32, and from uint32 to a result's bytes.

    The buffers hold the same bits either way, so compiled code can move whole words in and out of them.
    """
    jaxpr = traced.jaxpr
    inputs, results = ({id(x) for x in each if x.aval.dtype == np.uint8} for each in (jaxpr.invars, jaxpr.outvars))
    if not inputs and not results:
        return traced
    reads = collections.Counter(id(x) for atoms in (jaxpr.outvars, *(x.invars for x in jaxpr.eqns)) for x in atoms)
    words, kept = {}, []
    for equation in jaxpr.eqns:
        if equation.primitive is bitcast_convert_type_p:
            (source,), (target,) = equation.invars, equation.outvars
            end, word = (source, target) if id(source) in inputs else (target, source)
            if id(end) in inputs | results and word.aval.dtype == np.uint32 and reads[id(end)] == 1:
                words[id(end)] = word
                continue
        kept.append(equation)
    invars, outvars = ([words.get(id(x), x) for x in each] for each in (jaxpr.invars, jaxpr.outvars))
    return traced.replace(jaxpr=jaxpr.replace(invars=invars, outvars=outvars, eqns=kept))
