import numpy as np
from ops.table import sample

from adjoint.ops.numpy.einsum import merge_axes


def case(subscripts, *shapes, **options):
    sample([np.einsum, merge_axes], lambda *arrays: np.einsum(subscripts, *arrays), *shapes, **options)


case("ij,jk", (2, 3), (3, 4), complex=True)
case("ba", (2, 3))
case("ii", (3, 3))
case("iji->ji", (3, 2, 3), complex=True)
case("i,i", (3,), (3,))
case("i,j->ji", (3,), (2,))
case(",ij->j", (), (3, 2))
case("nd,nd->n", (2, 3), (2, 3))
case("nd, nkd -> nk", (2, 3), (2, 4, 3))
case("bi,bj->bij", (2, 3), (2, 4))
case("kbk,k->b", (3, 2, 3), (3,))
case("ij,j,ijk->ik", (2, 3), (3,), (2, 3, 4))
case("ij,kl,jk->li", (2, 3), (4, 2), (3, 4))
case("...ij,...jk", (2, 1, 2, 3), (4, 3, 2))
case("i...j,jkl->l...k", (2, 3, 4), (4, 2, 3))
case("ij,jk->ik", (2, 1), (3, 4))
case("abcd,dbe->eca", (2, 3, 2, 4), (4, 3, 2))
sample(np.einsum, lambda a, b: np.einsum(a, [0, 1], b, [1, ...], [..., 0], optimize=True), (2, 3), (3, 4))
sample(np.einsum, lambda a, b: np.einsum(a, [30, 1], b, [1, 2]), (2, 3), (3, 4))
