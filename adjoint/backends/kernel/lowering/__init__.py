"""From the statements of the IR to those of the loop IR."""
