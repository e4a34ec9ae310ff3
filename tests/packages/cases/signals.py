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
