"""The commonest calls, made without resolving them.

A shortcut takes `calls` and the arguments. It does what `calls.resolve` would, and leaves every other case to that.
"""
