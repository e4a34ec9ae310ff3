"""pandas. `columns` says how a differentiated table is held, and `operations` what is done with one."""
