"""The cases, by field.

Each public function is a case. It imports its package, prepares the data, and returns a scalar function of one
array with the point at which to differentiate it. Its docstring is its entry in docs/packages.md.
"""
