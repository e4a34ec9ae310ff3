"""Writes a derivative as a module that depends on nothing of ours. Begin with `module`, which runs the rest.

compiling, signature   choose the call to compile, and its parameters
outside, checks        turn the guard into the module's checks and its reads of globals
modes, kernels         write its public functions, and its native code
relinking              gives the generated functions the module's own globals
linker, helpers        spell each value, and copy in the source of our helpers
standalone             is copied in too: what the module has in place of the operators
ties, settling         write the check of a tie, and are what it runs
text, files            edit source, and write the file
"""
