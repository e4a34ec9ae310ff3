"""Sound fields, communications, imaging and adaptive filters."""

import numpy as np


def sfs_wave_field():
    """sfs: wave field synthesis's error by source and array radius."""
    import sfs

    grid, omega = sfs.util.xyz_grid([-0.5, 0.5], [-0.5, 0.5], 0, spacing=0.125), 2 * np.pi * 300

    def error(p):
        array, source = sfs.array.circular(N=16, R=p[2]), [p[0], p[1], 0]
        drive, chosen, speaker = sfs.fd.wfs.point_25d(omega, array.x, array.n, source)
        field = sfs.fd.synthesize(drive, sfs.tapering.tukey(chosen, alpha=0.3), array, speaker, grid=grid)
        return np.mean(abs(field - sfs.fd.source.point(omega, source, grid)) ** 2)

    return error, [-1.6, 1.9, 1.5]


def sfs_ambisonics():
    """sfs: an Ambisonics field's level by source and frequency."""
    import sfs

    grid, array = (
        sfs.util.xyz_grid([-0.5, 0.5], [-0.5, 0.5], 0, spacing=0.125),
        sfs.array.circular(N=16, R=1.5),
    )

    def level(p):
        drive, chosen, speaker = sfs.fd.nfchoa.point_25d(2 * np.pi * p[2], array.x, 1.5, [p[0], p[1], 0])
        return sfs.util.db(sfs.fd.synthesize(drive, chosen, array, speaker, grid=grid)).mean()

    return level, [-1.6, 1.9, 300.0]


def sfs_room():
    """sfs: pressure from image sources by room size and walls."""
    import sfs

    grid = sfs.util.xyz_grid([0.5, 1.5], [0.5, 1.5], 1.1, spacing=0.25)

    def power(p):
        field = sfs.fd.source.point_image_sources(
            900.0, [1.2, 1.7, 1.5], grid, p[:3], max_order=2, coeffs=p[3:]
        )
        return np.mean(abs(field) ** 2)

    return power, [2.0, 2.7, 3.0, 0.8, 0.8, 0.6, 0.6, 0.7, 0.7]


def komm_constellation():
    """komm: a constellation's information rate by its points."""
    import komm

    rng = np.random.default_rng(0)
    sent, noise = rng.integers(4, size=40), rng.normal(0, 0.5, (40, 2)) @ [1, 1j]

    def rate(points):
        constellation = komm.Constellation(points @ [1, 1j])
        received = constellation.indices_to_symbols(sent) / np.sqrt(constellation.mean_energy()) + noise
        return np.log2(constellation.posteriors(received, 0.5).reshape(-1, 4)[np.arange(40), sent]).mean()

    return rate, [[1.0, 0.9], [-1.1, 1.0], [-0.8, -1.0], [1.0, -1.2]]


def komm_capacity():
    """komm: a channel's capacity by its transition probabilities."""
    import komm

    def capacity(weights):
        return komm.DiscreteMemorylessChannel(weights / weights.sum(1, keepdims=True)).capacity()

    return capacity, [[0.6, 0.3, 0.1], [0.7, 0.1, 0.2], [0.5, 0.05, 0.45]]


def komm_decoder():
    """komm: a BCJR decoder's soft output by its input."""
    import komm

    code = komm.TerminatedConvolutionalCode(komm.ConvolutionalCode([[0o7, 0o5]]), num_blocks=4)
    decoder = komm.BCJRDecoder(code)
    return (lambda llr: np.tanh(decoder.decode(llr) / 4).sum()), np.random.default_rng(0).normal(
        1, 1, code.length
    )


def pylops_regularised():
    """pylops: a regularised inversion's error by its weight."""
    import pylops

    signal = np.sin(np.arange(24) / 3)
    sampling = pylops.Restriction(24, np.arange(0, 24, 2))
    data = sampling @ signal + np.random.default_rng(0).normal(0, 0.1, 12)

    def error(weight):
        found = pylops.optimization.leastsquares.regularized_inversion(
            sampling,
            data,
            [pylops.SecondDerivative(24)],
            epsRs=[weight[0]],
            atol=1e-13,
            btol=1e-13,
            iter_lim=200,
        )[0]
        return np.sum((found - signal) ** 2)

    return error, [0.7]


def pylops_sparse():
    """pylops: FISTA's deconvolution by the wavelet's frequency and threshold."""
    import pylops

    spikes = np.zeros(31)
    spikes[[8, 15, 22]] = 1, -0.5, 0.7
    data = np.convolve(spikes, pylops.utils.wavelets.ricker(np.arange(6) * 0.004, 30)[0], "same")

    def error(p):
        wavelet, _, centre = pylops.utils.wavelets.ricker(np.arange(6) * 0.004, p[0])
        blur = pylops.signalprocessing.Convolve1D(31, h=wavelet, offset=centre)
        found = pylops.optimization.sparsity.fista(blur, data, niter=15, eps=p[1], alpha=0.05)[0]
        return np.sum((found - spikes) ** 2)

    return error, [28.0, 0.1]


def pylops_spectrum():
    """pylops: a chain of operators' energy by the image."""
    import pylops

    chain = (
        pylops.signalprocessing.FFT2D((8, 8)) @ pylops.Laplacian((8, 8)) @ pylops.Smoothing2D((3, 3), (8, 8))
    )
    return (lambda image: np.sum(abs(chain @ image) ** 3)), np.random.default_rng(0).normal(size=(8, 8))


def sigpy_nufft():
    """sigpy: a non-uniform FFT's energy by the trajectory."""
    import sigpy

    rng = np.random.default_rng(0)
    image = rng.normal(size=(8, 8)) + 0j
    return (lambda k: np.sum(abs(sigpy.nufft(image, k)) ** 2)), rng.uniform(-3, 3, (6, 2))


def sigpy_sense():
    """sigpy: a SENSE reconstruction's error by its regularisation."""
    import sigpy.mri

    rng = np.random.default_rng(0)
    image, maps = rng.normal(size=(8, 8)) + 0j, sigpy.mri.birdcage_maps((4, 8, 8))
    samples = sigpy.fft(maps * image, axes=(1, 2)) * (np.arange(8) % 2)

    def error(weight):
        found = sigpy.mri.app.SenseRecon(samples, maps, lamda=weight[0], max_iter=6, show_pbar=False).run()
        return np.sum(abs(found - image) ** 2)

    return error, [0.05]


def sigpy_pulse():
    """sigpy: an excitation profile by the RF pulse."""
    from sigpy.mri import rf

    def profile(pulse):
        a, b = rf.sim.abrm(pulse, np.linspace(-4, 4, 9), True)
        return np.sum(abs(2 * np.conj(a) * b) ** 2)

    return profile, np.hanning(14)[1:-1] / 4


def commpy_demodulation():
    """scikit-commpy: soft demodulation by the received symbols."""
    from commpy.modulation import QAMModem

    modem = QAMModem(16)
    return (lambda y: np.tanh(modem.demodulate(y @ [1, 1j], "soft", 2.0)).sum()), [[0.8, -2.6], [1.4, 0.3]]


def commpy_pulse():
    """scikit-commpy: a root-raised cosine's interference by its roll-off."""
    from commpy.filters import rrcosfilter

    def interference(p):
        pulse = rrcosfilter(24, p[0], 1.0, 4.0)[1]
        return np.sum(np.convolve(pulse, pulse)[:24:4] ** 2)

    return interference, [0.35]


def commpy_fading():
    """scikit-commpy: a MIMO channel's capacity by its correlation."""
    from commpy.channels import MIMOFlatChannel

    def capacity(p):
        np.random.seed(0)
        channel = MIMOFlatChannel(2, 2, noise_std=0.1)
        channel.expo_corr_rayleigh_fading(np.exp(1j * p[0]), np.exp(1j * p[1]), p[2], p[3])
        channel.propagate(np.ones(8, complex))
        h = channel.channel_gains
        return np.linalg.slogdet(np.eye(2) + h @ h.conj().swapaxes(1, 2))[1].mean()

    return capacity, [0.3, 0.8, 0.5, 0.9]


def _regressors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 3))
    return x @ [2, -0.5, 1] + rng.normal(0, 0.1, 30), x


def padasip_forgetting():
    """padasip: a recursive filter's error by its forgetting factor."""
    import padasip

    return (
        lambda p: np.sum(
            padasip.filters.FilterRLS(3, mu=p[0], eps=p[1], w="zeros").run(*_regressors())[1] ** 2
        )
    ), [0.95, 0.1]


def padasip_projection():
    """padasip: an affine projection filter's novelty by its input."""
    import padasip

    d, x = _regressors()

    def novelty(x):
        _, e, w = padasip.filters.FilterAP(3, order=2, mu=0.5, w="zeros").run(d, padasip.standardize(x))
        return padasip.detection.ELBND(w, e, function="sum").sum()

    return novelty, x


def padasip_components():
    """padasip: principal components by the data."""
    import padasip

    return (lambda x: np.sum(padasip.preprocess.PCA(x, 2) ** 4)), _regressors()[1]
