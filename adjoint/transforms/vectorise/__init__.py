"""Runs long loops whose iterations are independent as array operations, for the NumPy back end.

    for i in range(n):                          i = np.arange(n)
        if x[i] > 0:                     ->     taken = x[i] > 0
            total += np.log(x[i])               total = add_up(total, np.log(x[i][taken]))

Begin with `loops`, which chooses them. `independence` and `arithmetic` say whether it may, and `sizes` whether
it pays. `lanes` rewrites their control flow, and `operations` the rest.
"""
