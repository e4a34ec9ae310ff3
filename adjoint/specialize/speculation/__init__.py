"""Compiles what the analyses cannot follow whole: arms that never run are left out, and calls may be dynamic."""
