"""Stands in for arguments where no example is given, as on the command line. Begin with `arguments`."""
