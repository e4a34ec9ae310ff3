"""Passes from specialised IR to IR that change what it computes, or that it needs in order to be right.

Begin with `autodiff/differentiate`, which expands each `begin`/`end` region by forward mode, reverse mode or `batch/`.
All three inline their rules through `formulas`. Before that, `ties/` adds the code that notes ties, and `vectorise/`
turns loops into array operations. After it, `safe_writes` adds the copies that in-place writes need.
"""
