"""Facts about typed IR. Nothing here changes code.

- `inference`, `examples`: the type of an operation's result
- `activity`: which values need a derivative
- `liveness`, then `aliasing`: which writes can happen in place
- `batches`, `linearity`: what depends on a batch or on a rule's seeds, and how
- `lines`: what `explain` says of each line
"""
