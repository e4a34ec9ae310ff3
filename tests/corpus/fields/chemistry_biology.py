"""Molecules, reactions, genes and populations."""

import copy
import enum
import math
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product

import numpy as np
import scipy.linalg as sla
from case import Case
from scipy import special, stats

R_GAS = 8.314462


def boys(t):
    return 1.0 if t < 1e-10 else 0.5 * math.sqrt(math.pi / t) * math.erf(math.sqrt(t))


def hartree_fock_h2(exponents, bond):
    basis = [(a, z) for z in (0.0, bond) for a in exponents]
    n = len(basis)
    S, H, eri = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n,) * 4)
    pairs = {}
    for (i, (a, A)), (j, (b, B)) in product(enumerate(basis), repeat=2):
        p, mu = a + b, a * b / (a + b)
        K, P = math.exp(-mu * (A - B) ** 2), (a * A + b * B) / p
        pairs[i, j] = p, K, P
        S[i, j] = (math.pi / p) ** 1.5 * K
        H[i, j] = mu * (3 - 2 * mu * (A - B) ** 2) * S[i, j]
        H[i, j] -= sum(2 * math.pi / p * K * boys(p * (P - C) ** 2) for C in (0.0, bond))
    for ij, (p, K1, P) in pairs.items():
        for kl, (q, K2, Q) in pairs.items():
            eri[ij + kl] = 2 * np.pi**2.5 / (p * q * np.sqrt(p + q)) * K1 * K2 * boys(p * q / (p + q) * (P - Q) ** 2)
    D = np.zeros_like(S)
    for cycle in range(6):
        F = H + 2 * np.einsum("pqrs,rs->pq", eri, D) - np.einsum("prqs,rs->pq", eri, D)
        _, C = sla.eigh(F, S)
        D = C[:, :1] @ C[:, :1].T
    return np.trace(D @ (H + F)) + 1 / bond


@dataclass
class Reaction:
    reactants: dict
    products: dict
    log_A: float
    Ea: float

    def rate(self, conc, T):
        k = math.exp(self.log_A - self.Ea / (R_GAS * T))
        return k * math.prod(conc[s] ** nu for s, nu in self.reactants.items())


def mechanism_selectivity(reactions, T):
    conc = defaultdict(float, A=1.0, B=0.8)
    for _ in range(25):
        change = Counter()
        for rxn in reactions:
            r = rxn.rate(conc, T)
            change.subtract({s: nu * r for s, nu in rxn.reactants.items()})
            change.update({s: nu * r for s, nu in rxn.products.items()})
        for species, d in change.items():
            conc[species] += 0.05 * d
    return conc["C"] / (conc["C"] + conc["D"])


def peng_robinson_fugacity(x, T, kij):
    Tc, Pc, w = np.array([[190.6, 46.0e5, 0.011], [305.3, 48.7e5, 0.099], [369.8, 42.5e5, 0.152]]).T
    P = 20e5
    x = x / x.sum()
    m = np.polyval([-0.26992, 1.54226, 0.37464], w)
    ai = 0.45724 * (R_GAS * Tc) ** 2 / Pc * (1 + m * (1 - np.sqrt(T / Tc))) ** 2
    bi = 0.0778 * R_GAS * Tc / Pc
    aij = np.sqrt(np.outer(ai, ai)) * (1 - kij)
    a, b = x.dot(aij).dot(x), np.inner(x, bi)
    A, B = a * P / (R_GAS * T) ** 2, b * P / (R_GAS * T)
    roots = np.roots([1, B - 1, A - 3 * B**2 - 2 * B, B**3 + B**2 - A * B])
    Z = roots[np.abs(roots.imag) < 1e-9].real.max()
    ratio = (Z + (1 + 2**0.5) * B) / (Z + (1 - 2**0.5) * B)
    lnphi = bi / b * (Z - 1) - np.log(Z - B) - A / (8**0.5 * B) * (2 * aij @ x / a - bi / b) * np.log(ratio)
    return float(np.average(np.exp(lnphi), weights=x))


class Molecule:
    def __init__(self, xyz, charges):
        self.xyz = np.reshape(xyz, (-1, 3))
        self.charges = charges

    def __len__(self):
        return len(self.xyz)

    def __getitem__(self, i):
        return self.xyz[i]

    @cached_property
    def bonds(self):
        return np.diff(self.xyz, axis=0)

    @staticmethod
    def dihedral(b1, b2, b3):
        n1, n2 = np.cross(b1, b2), np.cross(b2, b3)
        return np.arctan2(np.cross(n1, n2) @ b2 / np.linalg.norm(b2), n1 @ n2)


def force_field_energy(flat, charges):
    mol = Molecule(flat, charges)
    terms = dict.fromkeys(["bond", "angle", "torsion", "coulomb"], 0.0)
    terms["bond"] = np.sum((np.linalg.norm(mol.bonds, axis=1) - 1.5) ** 2)
    for u, v in zip(mol.bonds, mol.bonds[1:]):
        theta = np.degrees(np.arccos(np.clip(-u @ v / math.hypot(*u) / math.hypot(*v), -1, 1)))
        terms["angle"] += 1e-3 * (theta - 109.5) ** 2
    for k in range(len(mol) - 3):
        terms["torsion"] += 1 + np.cos(3 * mol.dihedral(*mol.bonds[k : k + 3]))
    for i, j in combinations(range(len(mol)), 2):
        if j - i > 2:
            terms["coulomb"] += charges[i] * charges[j] / math.dist(mol[i], mol[j])
    return math.fsum(terms.values())


def titration_misfit(pKa, total, volumes, measured):
    def charge_balance(pH, sodium):
        h = 10.0**-pH
        weights = np.r_[1.0, np.cumprod(10.0**-pKa / h)]
        value = h + sodium - 1e-14 / h - total * np.dot(np.arange(len(weights)), weights) / weights.sum()
        return value

    curve = []
    for v in volumes:
        x0, x1 = 4.0, 4.5
        f0, f1 = charge_balance(x0, v), charge_balance(x1, v)
        while abs(x1 - x0) > 1e-13 and f1 != f0:
            x0, x1, f0 = x1, x1 - f1 * (x1 - x0) / (f1 - f0), f1
            f1 = charge_balance(x1, v)
        curve += [x1]
    return np.std(np.subtract(curve, measured), ddof=1)


Node = namedtuple("Node", "name length children", defaults=[()])
BASES = {b: i for i, b in enumerate("ACGT")}


def felsenstein_loglik(tree, rates, freqs, alignment):
    pi = special.softmax(freqs)
    Q = np.zeros((4, 4))
    Q[np.triu_indices(4, 1)] = rates
    Q = (Q + Q.T) * pi
    np.fill_diagonal(Q, -Q.sum(1))
    Q /= -np.dot(pi, Q.diagonal())

    def partial(node):
        if not node.children:
            return np.eye(4)[:, [BASES[c] for c in alignment[node.name]]]
        return np.prod([sla.expm(Q * child.length) @ partial(child) for child in node.children], axis=0)

    return np.log(pi @ partial(tree)).sum()


def rna_partition_function(energies, kT, sequence="GGCAUAGCCU"):
    memo = {}

    def Z(i, j):
        if j - i < 4:
            return 1.0
        try:
            return memo[i, j]
        except KeyError:
            pass
        total = Z(i, j - 1)
        for k in range(i, j - 3):
            e = energies.get("".join(sorted(sequence[k] + sequence[j])))
            if e is not None:
                total += Z(i, k - 1) * Z(k + 1, j - 1) * np.exp(-e / kT)
        memo[i, j] = total
        return total

    return -kT * np.log(Z(0, len(sequence) - 1))


def leslie_growth_rate(fecundity, survival, harvest):
    L = np.diag(survival * (1 - harvest), k=-1)
    L[0] = fecundity
    L[-1, -1] = 0.3
    values, vectors = np.linalg.eig(L)
    lead = np.argmax(values.real)
    stable = np.abs(vectors[:, lead])
    stable /= stable.sum()
    growth = values[lead].real
    evenness = stats.entropy(stable) / np.log(stable.size)
    print(f"lambda = {growth:.3f}, evenness = {evenness:.1%}")
    return np.log(growth) + 0.1 * evenness


class Stage(enum.Enum):
    SEEDLING = 1
    ADULT = 2


@dataclass
class Tree:
    diameter: float
    stage: Stage = Stage.SEEDLING
    rings: list = field(default_factory=list)

    def __lt__(self, other):
        return self.diameter < other.diameter

    def grow(self, light, p):
        self.rings.append(p["g"] * light / (light + p["half"]) * self.diameter ** p["allometry"])
        self.diameter += self.rings[-1]
        if self.diameter > 2:
            self.stage = Stage.ADULT


def forest_gap_biomass(p, diameters):
    stand = [Tree(d) for d in diameters]
    for year in range(8):
        light = 1.0
        for tree in sorted(stand, reverse=True):
            tree.grow(light, p)
            light *= math.exp(-0.02 * tree.diameter**2)
        if year == 4:
            stand.remove(max(stand))
            stand.append(copy.deepcopy(min(stand)))
            stand[-1].diameter *= 0.5
    return sum(t.diameter**2.4 for t in stand if t.stage is Stage.ADULT) + np.mean([t.rings[-1] for t in stand])


def expression_model(beta, log_dispersion, counts, design):
    logs = np.log(counts + 0.5)
    size = np.exp(np.median(logs - logs.mean(axis=1, keepdims=True), axis=0))
    mu = size * np.exp(beta @ design.T)
    r = np.exp(-log_dispersion)[:, np.newaxis]
    ll = stats.nbinom.logpmf(counts, r, r / (r + mu))
    prior = stats.norm(0, 2.0).logpdf(beta).sum()
    trend = np.polyfit(np.log(mu.mean(1)), log_dispersion, 1)
    shrink = log_dispersion - np.polyval(trend, np.log(mu.mean(1)))
    return -(ll.sum() + prior) + shrink.var()


def _reactions(r):
    steps = [({"A": 1, "B": 1}, {"C": 1}), ({"C": 1, "B": 1}, {"D": 1}), ({"A": 2}, {"D": 1})]
    return [Reaction(a, b, 4.0 - i, 1e4 + 500 * i) for i, (a, b) in enumerate(steps)], 330.0


def _phylogeny(r):
    tree = Node("root", 0.1, (Node("x", 0.2, (Node("a", 0.1), Node("b", 0.3))), Node("c", 0.4)))
    return tree, r.uniform(0.5, 2, 6), r.normal(size=4), {"a": "ACGTT", "b": "ACGAT", "c": "TCGAA"}


CASES = [
    Case(hartree_fock_h2, lambda r: (np.array([1.3, 0.23]), 1.4), argnums=(0, 1)),
    Case(mechanism_selectivity, _reactions, argnums=(0, 1)),
    Case(peng_robinson_fugacity, lambda r: (r.uniform(1, 2, 3), 320.0, r.uniform(0, 0.05, (3, 3))), argnums=(0, 1, 2)),
    Case(force_field_energy, lambda r: (r.normal(size=18), r.normal(size=6)), argnums=(0, 1)),
    Case(titration_misfit, lambda r: (np.array([3.5, 5.0]), 0.1, [0.06, 0.1, 0.13], [3.5, 4.4, 4.5]), argnums=(0, 1)),
    Case(felsenstein_loglik, _phylogeny, argnums=(0, 1, 2)),
    Case(rna_partition_function, lambda r: ({"CG": -3.0, "AU": -2.0, "GU": -1.0}, 0.62), argnums=(0, 1)),
    Case(leslie_growth_rate, lambda r: (r.uniform(0.5, 2, 4), r.uniform(0.4, 0.9, 3), 0.1), argnums=(0, 1, 2)),
    Case(forest_gap_biomass, lambda r: ({"g": 0.3, "half": 0.4, "allometry": 0.6}, r.uniform(0.5, 3, 5)), argnums=(0, 1)),
    Case(
        expression_model,
        lambda r: (r.normal(1, 0.5, (5, 2)), r.normal(size=5) / 3, r.poisson(6, (5, 4)), np.c_[np.ones(4), [0, 0, 1, 1]]),
        argnums=(0, 1),
    ),
]
