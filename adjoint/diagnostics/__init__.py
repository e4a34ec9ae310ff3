"""What users are shown. No derivative's value depends on any of it.

`source` and the notebook show `views`, through `display`. `explain` is `explaining`, which fills a `line_table`.
`check_grads` is `comparison`, judged by `differences`. `debug_nans` is `nans`. `tracebacks` serves every call.
"""
