"""What adjoint knows about library functions, one file per family. `registry` says how to write a rule."""
