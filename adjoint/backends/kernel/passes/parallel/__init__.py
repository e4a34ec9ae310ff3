"""Cuts long, independent loops into chunks that threads can run.

    for i in range(n):                    for chunk in range(count):          # in threads
        out[i] = ...               ->         part = 0.0
        d_rate += ...                         for i in range(n * chunk // count, n * (chunk + 1) // count):
                                                  out[i] = ...
                                                  part += ...
                                              parts[chunk] = part
                                          for chunk in range(count):
                                              d_rate += parts[chunk]

The number of chunks follows from the sizes alone, and their results are combined in order. So it makes no
difference how many threads there are, or which of them runs a chunk.

Begin with `loops`, which chooses them. `work` says whether it pays. `independence` says whether it may be done,
from what `totals`, `tapes` and `accesses` find out about variables, stacks and arrays. `chunks` does it.
"""
