"""Writes a derivative as a module that depends on nothing of ours."""
