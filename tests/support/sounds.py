"""Audio clips that the tests synthesise."""

import base64
import io

import numpy as np
import soundfile


def tune(seed=0, seconds=0.5, rate=16_000):
    """Three tones that swell and fade, so that every frame differs."""
    time, rng = np.arange(round(seconds * rate)) / rate, np.random.default_rng(seed)
    tones = (np.sin(2 * np.pi * rng.uniform(200, 3000) * time) * np.sin(rng.uniform(3, 30) * time) for _ in range(3))
    return (sum(tones) / 4).astype(np.float32)


def recorded(samples, rate=16_000, kind="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype or ("FLOAT" if kind == "WAV" else None), format=kind)
    return file.getvalue()


def wire(kind, data):
    """An item of basal's ``media``."""
    return {"type": kind, "data": base64.b64encode(data).decode()}
