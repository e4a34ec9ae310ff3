"""From IR to a module that runs: `base` says what a back end provides, and `python` and `numba` provide it."""
