import numpy as np
from rules.table import sample

sample(np.exp, lambda x: np.exp(x), (2, 3), complex=True)
sample(np.sin, lambda x: np.sin(x), (2, 3), complex=True)
