"""Solvers that call back: the derivative is that of the exact solution, not of the iteration.

`optimization` adapts scipy.optimize, through `roots` and `fitting`. Those and `adjoint.implicit` rest on
`isolation` and `inverses`. All solvers differentiate the user's function with `callbacks`.

`integration` adapts scipy.integrate, through `quadrature` and `odes`; `compiled_quadrature` and `compiled_odes`
specialise the simplest calls. Each runs SciPy once for all `levels` of derivative, and then has three parts.

- The function: `integrands`, and `rates` for its derivatives. `compiled_rates` makes those fast, with
  `callback_versions`, `partials` and `native_rates`.
- Where it is smooth: `integrals`; or `sensitivities` and `costates`, which `stepping` solves for along one of the
  `courses`, with `pieces`, `paths`, `tolerances`, `jacobians`, `phases` and `noise`. `trajectories` joins the segments.
- Where it is not: `jump_search` finds that from the `piecewise` calls whose `decisions` `recording` notes.
  `jump_terms` judges the small jumps. A large one is among the `switches`.
  Those, `events` and limits are all `crossings`.
"""
