"""Signals, images and circuits."""

import numpy as np


def _image(n=24):
    y, x = np.mgrid[:n, :n] / n
    return 0.5 + 0.3 * np.sin(7 * x) * np.cos(5 * y) + np.random.default_rng(0).normal(0, 0.03, (n, n))


def skimage_similarity():
    """scikit-image: structural similarity by the image and its blur."""
    from skimage import filters, metrics

    reference = _image()

    def similarity(image):
        return metrics.structural_similarity(reference, filters.gaussian(image, sigma=1.2), data_range=1.0)

    return similarity, reference.T


def skimage_deconvolution():
    """scikit-image: Richardson-Lucy deconvolution's edges by the point spread."""
    from skimage import filters, restoration

    image = _image()

    def sharpness(width):
        r = np.arange(-2, 3)
        spread = np.exp(-(r[:, None] ** 2) / width[0] - r**2 / width[1])
        return filters.sobel(restoration.richardson_lucy(image, spread / spread.sum(), num_iter=5)).mean()

    return sharpness, [1.5, 2.5]


def skimage_denoising():
    """scikit-image: total-variation denoising's PSNR by its weight."""
    from skimage import metrics, restoration

    clean = _image()
    noisy = clean + np.random.default_rng(1).normal(0, 0.1, clean.shape)

    def quality(x):
        return metrics.peak_signal_noise_ratio(clean, restoration.denoise_tv_chambolle(noisy, weight=x[0]))

    return quality, [0.1]


def _sound(n=2048):
    t = np.arange(n) / 8000
    return np.sin(2 * np.pi * 440 * t * (1 + t)) * np.exp(-3 * t) + np.random.default_rng(0).normal(
        0, 0.05, n
    )


def librosa_mfcc():
    """librosa: mel cepstral coefficients by the waveform."""
    import librosa

    def distance(y):
        return np.mean(
            librosa.feature.mfcc(y=y, sr=8000, n_mfcc=8, n_fft=256, hop_length=128, n_mels=20) ** 2
        )

    return distance, _sound()


def librosa_brightness():
    """librosa: spectral centroid and loudness by the pre-emphasis."""
    import librosa

    sound = _sound()

    def brightness(x):
        y = librosa.effects.preemphasis(x[1] * sound, coef=x[0])
        centroid = librosa.feature.spectral_centroid(y=y, sr=8000, n_fft=256, hop_length=128)
        return (
            centroid.mean() / 1000
            + librosa.feature.rms(y=y, frame_length=256, hop_length=128, dtype=float).mean()
        )

    return brightness, [0.9, 1.2]


def librosa_spectral_mask():
    """librosa: a resynthesised signal's error by a spectral mask."""
    import librosa

    sound = _sound()

    def error(gains):
        spectrum = librosa.stft(sound, n_fft=128)
        magnitude, phase = librosa.magphase(spectrum * gains[:, None])
        return np.sum((librosa.istft(magnitude**0.9 * phase, length=len(sound)) - sound) ** 2)

    return error, np.linspace(1.2, 0.3, 65)


def skrf_matching_network():
    """scikit-rf: a matching network's reflection by its components."""
    import skrf as rf
    from skrf.media import DefinedGammaZ0

    line = DefinedGammaZ0(rf.Frequency(400, 600, 11, "MHz"), z0=50)

    def reflection(x):
        load = line.load(rf.tlineFunctions.zl_2_Gamma0(50, 200 - 100j))
        matched = line.inductor(x[0] * 1e-9) ** line.shunt_capacitor(x[1] * 1e-12) ** load
        return matched.s_db.mean()

    return reflection, [30.0, 1.2]


def skrf_microstrip():
    """scikit-rf: a microstrip's insertion loss by width and substrate."""
    import skrf as rf
    from skrf.media import MLine

    band = rf.Frequency(1, 5, 9, "GHz")

    def loss(x):
        strip = MLine(band, w=x[0] * 1e-3, h=1.55e-3, t=35e-6, ep_r=x[1], tand=x[2], rho=1.7e-8, z0_port=50)
        return strip.line(0.1, "m").s21.s_db.sum()

    return loss, [2.5, 4.4, 0.02]


def skrf_circuit():
    """scikit-rf: a Wilkinson divider's isolation by resistor and lines."""
    import skrf as rf
    from skrf.circuit import Circuit
    from skrf.media import DefinedGammaZ0

    band = rf.Frequency(0.8, 1.2, 5, "GHz")

    def leakage(x):
        ports = [Circuit.Port(band, f"port{i}", z0=50) for i in range(3)]
        media = DefinedGammaZ0(band, z0=x[0], gamma=1j * band.w / 3e8)
        left, right = (media.line(x[1], "m", name=name) for name in ("left", "right"))
        resistor = DefinedGammaZ0(band, z0=50).resistor(x[2], name="resistor")
        connections = [
            [(ports[0], 0), (left, 0), (right, 0)],
            [(ports[1], 0), (left, 1), (resistor, 0)],
            [(ports[2], 0), (right, 1), (resistor, 1)],
        ]
        return Circuit(connections).network.s_mag[:, 1, 2].sum()

    return leakage, [65.0, 0.07, 90.0]


def _spectrum():
    x = np.linspace(0, 100, 120)
    peaks = 5 * np.exp(-((x - 30) ** 2) / 8) + 3 * np.exp(-((x - 65) ** 2) / 14)
    return x, peaks + 2 + 3 * np.exp(-x / 50) + np.random.default_rng(0).normal(0, 0.05, 120)


def pybaselines_spline():
    """pybaselines: a penalised spline baseline by the spectrum."""
    from pybaselines import Baseline

    x, y = _spectrum()
    return lambda data: np.sum(Baseline(x).pspline_asls(data, lam=10, num_knots=20)[0] ** 2), y


def pybaselines_morphology():
    """pybaselines: morphological and polynomial baselines by the spectrum."""
    from pybaselines import Baseline

    x, y = _spectrum()

    def gap(data):
        fitter = Baseline(x)
        return np.sum((fitter.mor(data, half_window=10)[0] - fitter.modpoly(data, poly_order=3)[0]) ** 2)

    return gap, y


def _cell():
    frequencies = np.logspace(4, -2, 25)
    w = 2j * np.pi * frequencies
    noise = np.random.default_rng(0).normal(0, 0.02, (2, 25))
    return frequencies, 10 + 50 / (1 + w * 50 * 1e-3) + noise[0] + 1j * noise[1]


def impedance_porous_electrode():
    """impedance: a porous electrode's phase by its parameters."""
    from impedance.models.circuits.elements import L, T, p, s

    frequencies = _cell()[0]

    def phase(x):
        return np.angle(
            s([L([x[0]], frequencies), p([T(list(x[1:]), frequencies), np.full(25, 30.0)])])
        ).sum()

    return phase, [1e-6, 1.0, 2.0, 0.5, 0.01]


def neurokit_clean_ecg():
    """neurokit2: a cleaned ECG's R-peak heights by the recording."""
    import neurokit2 as nk

    def height(recording):
        cleaned = nk.ecg_clean(recording, sampling_rate=200)
        return cleaned[nk.ecg_peaks(cleaned, sampling_rate=200)[1]["ECG_R_Peaks"]].mean()

    return height, nk.ecg_simulate(5, sampling_rate=200, method="simple", random_state=0)


def neurokit_band_power():
    """neurokit2: the power in an EEG band by the recording."""
    import neurokit2 as nk

    def power(recording):
        return nk.signal_power(recording, frequency_band=[(8, 13)], sampling_rate=100).iloc[0, 0]

    return power, np.sin(np.arange(400) * 0.63) + np.random.default_rng(0).normal(0, 0.5, 400)


def neurokit_fluctuations():
    """neurokit2: detrended fluctuation and Hjorth complexity by the signal."""
    import neurokit2 as nk

    def complexity(series):
        return nk.fractal_dfa(series, scale=[8, 16, 32])[0] + nk.complexity_hjorth(series)[0]

    return complexity, np.cumsum(np.random.default_rng(0).normal(size=200))


def _eeg():
    return np.sin(np.arange(256) * 0.6) * [[1.0], [0.4]] + np.random.default_rng(0).normal(0, 0.5, (2, 256))


def mne_band_power():
    """mne: a filtered recording's alpha power by the samples."""
    import mne

    info = mne.create_info(["C3", "C4"], 100.0, "eeg")

    def power(samples):
        raw = mne.io.RawArray(samples, info, verbose=False).filter(4, 30, verbose=False)
        return raw.compute_psd(fmin=8, fmax=13, n_fft=64, verbose=False).get_data().sum()

    return power, _eeg()


def mne_wavelets():
    """mne: Morlet wavelet power by the samples."""
    from mne.time_frequency import tfr_array_morlet

    def power(samples):
        return tfr_array_morlet(
            samples[None], 100.0, np.array([8.0, 12.0]), 3, output="power", verbose=False
        ).mean()

    return power, _eeg()


def mne_multitaper():
    """mne: a resampled recording's multitaper spectrum by the samples."""
    from mne.filter import resample
    from mne.time_frequency import psd_array_multitaper

    def power(samples):
        return np.log(
            psd_array_multitaper(resample(samples, down=2), 50.0, fmin=2, fmax=20, verbose=False)[0]
        ).mean()

    return power, _eeg()
