"""Molecules, reactions and brains."""

import numpy as np


def _backbone(n=5):
    t = np.arange(3 * n) * 0.62
    return np.c_[1.7 * np.cos(t), 1.7 * np.sin(t), 0.85 * t] + np.random.default_rng(0).normal(
        0, 0.1, (3 * n, 3)
    )


def _protein(coordinates):
    from Bio.PDB.StructureBuilder import StructureBuilder

    builder = StructureBuilder()
    builder.init_structure("helix")
    builder.init_model(0)
    builder.init_chain("A")
    builder.init_seg(" ")
    for i, residue in enumerate(coordinates.reshape(-1, 3, 3)):
        builder.init_residue("GLY", " ", i + 1, " ")
        for name, place in zip(["N", "CA", "C"], residue, strict=True):
            builder.init_atom(name, place, 20.0, 1.0, " ", name, element=name[0])
    return builder.get_structure()


def biopython_superposition():
    """biopython: RMSD after superposition by atomic coordinates."""
    from Bio.PDB import Superimposer

    fixed = list(_protein(_backbone()).get_atoms())

    def rmsd(coordinates):
        fit = Superimposer()
        fit.set_atoms(fixed, list(_protein(coordinates).get_atoms()))
        return fit.rms

    return rmsd, _backbone()[:, [1, 2, 0]] + np.random.default_rng(1).normal(0, 0.3, (15, 3))


def biopython_torsions():
    """biopython: a Ramachandran restraint by atomic coordinates."""
    from Bio.PDB import PPBuilder

    def restraint(coordinates):
        (peptide,) = PPBuilder(radius=2.5).build_peptides(_protein(coordinates))
        return sum(np.cos(phi + 1.0) + np.cos(psi + 0.8) for phi, psi in peptide.get_phi_psi_list()[1:-1])

    return restraint, _backbone()


def biopython_tree():
    """biopython: a neighbour-joining tree's path by the distances."""
    from Bio.Phylo.TreeConstruction import DistanceMatrix, DistanceTreeConstructor

    def path(d):
        rows = [[*d[i * (i - 1) // 2 : i * (i + 1) // 2], 0] for i in range(5)]
        tree = DistanceTreeConstructor().nj(DistanceMatrix(list("ABCDE"), rows))
        return tree.distance("A", "D") / tree.total_branch_length()

    return path, [0.23, 0.38, 0.24, 0.54, 0.57, 0.49, 0.62, 0.41, 0.47, 0.16]


def _trials():
    trials = np.random.default_rng(0).normal(size=(12, 4, 40))
    trials[6:, 0] *= 1.5
    return trials, np.repeat([0, 1], 6)


def pyriemann_classifier():
    """pyriemann: a minimum-distance classifier's likelihood by the EEG."""
    from pyriemann.classification import MDM
    from pyriemann.estimation import Covariances
    from sklearn.pipeline import make_pipeline

    trials, labels = _trials()

    def likelihood(trials):
        model = make_pipeline(Covariances("oas"), MDM()).fit(trials, labels)
        return np.log(model.predict_proba(trials)[np.arange(12), labels]).sum()

    return likelihood, trials


def pyriemann_spatial_patterns():
    """pyriemann: contrast of common spatial patterns by the EEG."""
    from pyriemann.estimation import Covariances
    from pyriemann.spatialfilters import CSP

    trials, labels = _trials()

    def contrast(trials):
        features = CSP(nfilter=2).fit_transform(Covariances().fit_transform(trials), labels)
        return np.sum((features[:6].mean(0) - features[6:].mean(0)) ** 2)

    return contrast, trials


def pyriemann_tangent_space():
    """pyriemann: tangent-space features of evoked potentials by channel gains."""
    from pyriemann.estimation import XdawnCovariances
    from pyriemann.tangentspace import TangentSpace

    trials, labels = _trials()

    def separation(mixing):
        covariances = XdawnCovariances(nfilter=1, estimator="lwf").fit_transform(
            np.tanh(mixing @ trials), labels
        )
        features = TangentSpace().fit_transform(covariances)
        return np.linalg.norm(features[:6].mean(0) - features[6:].mean(0))

    return separation, np.eye(4) + 0.1


def _eeg(n=128):
    return np.sin(np.arange(n) / 3) + np.random.default_rng(0).normal(0, 0.4, n)


def antropy_spectral():
    """antropy: spectral and SVD entropy by the signal."""
    import antropy

    return (lambda x: antropy.spectral_entropy(x, 100, "welch", nperseg=32) + antropy.svd_entropy(x)), _eeg()


def antropy_fractal():
    """antropy: Higuchi's and Katz's dimensions by the signal."""
    import antropy

    return (lambda x: antropy.higuchi_fd(x) + antropy.katz_fd(x) + antropy.hjorth_params(x)[1]), _eeg()


def antropy_fluctuation():
    """antropy: detrended fluctuation by the signal."""
    import antropy

    return (lambda x: antropy.detrended_fluctuation(x)), _eeg()


def nilearn_glm():
    """nilearn: a contrast's z-score by the events' amplitudes."""
    import pandas as pd
    from nilearn.glm import compute_contrast
    from nilearn.glm.first_level import make_first_level_design_matrix, run_glm

    voxels = np.random.default_rng(0).normal(size=(40, 3))

    def score(amplitudes):
        events = pd.DataFrame(
            {"trial_type": [*"abab"], "onset": [4.0, 20, 38, 55], "duration": 3.0, "modulation": amplitudes}
        )
        design = make_first_level_design_matrix(
            np.arange(40) * 2.0, events, drift_model="polynomial", oversampling=5
        )
        return compute_contrast(*run_glm(voxels, design.values, "ols"), [1, -1, 0, 0]).z_score().sum()

    return score, [1.0, 0.8, 1.3, 1.1]


def nilearn_cleaning():
    """nilearn: cleaned signals' correlation by the confounds."""
    from nilearn import signal

    rng = np.random.default_rng(0)
    voxels = rng.normal(size=(60, 2))

    def correlation(confounds):
        clean = signal.clean(voxels, confounds=confounds, low_pass=0.1, t_r=2.0, standardize="zscore_sample")
        return clean[:, 0] @ clean[:, 1]

    return correlation, rng.normal(size=(60, 3))


def nilearn_connectome():
    """nilearn: partial correlations by the regions' signals."""
    from nilearn.connectome import ConnectivityMeasure

    def strength(subjects):
        return np.sum(
            ConnectivityMeasure(kind="partial correlation", vectorize=True).fit_transform([*subjects]) ** 2
        )

    rng = np.random.default_rng(0)
    return strength, rng.normal(size=(2, 30, 4)) @ rng.normal(size=(4, 4))


def fooof_exponent():
    """fooof: the aperiodic exponent and peak by the spectrum."""
    from fooof import FOOOF

    hertz = np.arange(3, 40.0)
    noise = np.random.default_rng(0).normal(0, 0.01, 37)

    def fitted(power):
        model = FOOOF(max_n_peaks=1, verbose=False)
        model.fit(hertz, power)
        return model.get_params("aperiodic_params", "exponent") + model.gaussian_params_[0, 0]

    return fitted, 10 ** (1 - 1.4 * np.log10(hertz) + 0.6 * np.exp(-((hertz - 10.3) ** 2) / 5) + noise)


def fooof_simulation():
    """fooof: a simulated spectrum's band power by its parameters."""
    from fooof.sim import gen_power_spectrum
    from fooof.utils import trim_spectrum

    def power(p):
        return trim_spectrum(*gen_power_spectrum([3, 40], [*p[:3]], [*p[3:]], nlv=0), [8, 12])[1].mean()

    return power, [1.0, 5.0, 1.4, 10.0, 0.5, 1.2]


def fooof_line_noise():
    """fooof: a spectrum without its line noise, by the spectrum."""
    from fooof.utils import interpolate_spectrum

    hertz = np.arange(40, 70.0)
    return (lambda power: np.sum(interpolate_spectrum(hertz, power, [58, 62])[1] ** 2)), 50 / hertz


def chempy_activity():
    """chempy: an activity coefficient by molalities and temperature."""
    from chempy import electrolytes
    from chempy.properties.water_density_tanaka_2001 import water_density
    from chempy.properties.water_permittivity_bradley_pitzer_1979 import water_permittivity

    def activity(p):
        strength = electrolytes.ionic_strength({"Mg+2": p[0], "Na+": p[1], "Cl-": 2 * p[0] + p[1]})
        slope = electrolytes.A(water_permittivity(p[2]), p[2], water_density(p[2]))
        return electrolytes.davies_log_gamma(strength, 2, slope)

    return activity, [0.01, 0.03, 298.15]


def chempy_kinetics():
    """chempy: a reaction system's yield by its rate constants."""
    from chempy import Reaction, ReactionSystem
    from scipy.integrate import solve_ivp

    def produced(k):
        system = ReactionSystem(
            [Reaction({"A": 2}, {"B": 1}, k[0]), Reaction({"B": 1}, {"C": 1}, k[1])], "A B C"
        )

        def rates(t, y):
            found = system.rates(dict(zip("ABC", y, strict=True)))
            return [found[name] for name in "ABC"]

        return solve_ivp(rates, (0, 1), [1.0, 0, 0], rtol=1e-9, atol=1e-11).y[2, -1]

    return produced, [1.3, 0.7]


def _field_potential(n=300):
    return np.sin(np.arange(n) * 0.6) + np.random.default_rng(0).normal(0, 0.4, n)


def neurodsp_coupling():
    """neurodsp: a band's amplitude and frequency by the signal."""
    from neurodsp.timefrequency import amp_by_time, freq_by_time

    return (
        lambda x: np.nanmean(amp_by_time(x, 100, (8, 12)) * freq_by_time(x, 100, (8, 12)))
    ), _field_potential()


def neurodsp_spectra():
    """neurodsp: median Welch and wavelet spectra by the signal."""
    from neurodsp.spectral import compute_spectrum

    def power(x):
        welch = compute_spectrum(x, 100, method="welch", avg_type="median", nperseg=50)[1]
        return np.log(welch).mean() + compute_spectrum(x, 100, method="wavelet", freqs=[8, 12, 2])[1].sum()

    return power, _field_potential()


def neurodsp_aperiodic():
    """neurodsp: IRASA's aperiodic slope by the signal."""
    from neurodsp.aperiodic import compute_irasa

    def slope(x):
        return np.polyfit(*np.log(compute_irasa(x, 100, (2, 20), hset=[1.25, 1.5], nperseg=50)[:2]), 1)[0]

    return slope, _field_potential()
