"""An audio clip: checked when it is given, known by its content, and resampled only when a model hears it."""

import io
import math
import os
import re
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from decision.core.media import Media, content_digest
from decision.support.errors import InputError, LimitError
from decision.support.extras import missing_extra
from decision.support.limits import MAX_AUDIO_SECONDS, MAX_IMAGE_BYTES

AudioSource: TypeAlias = str | os.PathLike[str] | bytes

SAMPLE_RATE = 16_000
_SHORTEST_SECONDS = 0.04  # One token.
_MOST_SAMPLES_A_SECOND = 8 * 192_000  # Over all channels. A small compressed file could otherwise fill the memory.
_REMEDY = "Save it as WAV, FLAC, OGG or MP3."
# Also formats that cannot be read, so that their error speaks of audio.
_FILE_NAME = re.compile(r"\.(wav|flac|og[ga]|opus|mp3|aiff?|m4a|aac|wma|amr)(['\"]\s*\])?$", re.IGNORECASE)
_FILE_START = re.compile(rb"RIFF.{4}WAVE|fLaC|OggS|ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Clip(Media):
    noun = "audio clip"
    forms = "a path, a data URI or a file's bytes"
    base64_starts = ("UklGR", "ZkxhQ", "T2dnU", "SUQz")  # WAV, FLAC, OGG and MP3.

    length: int = field(compare=False)  # In samples at SAMPLE_RATE.

    @classmethod
    def of_bytes(cls, data: bytes) -> Self:
        """Decoded whole, since an MP3's header may only estimate its length."""
        if len(data) > MAX_IMAGE_BYTES:
            raise LimitError(f"the clip is larger than the limit of {MAX_IMAGE_BYTES:,} bytes. Save it as FLAC.")
        samples, rate = _decoded(data)
        return cls(content_digest(data), data, math.ceil(len(samples) * SAMPLE_RATE / rate))

    def samples(self) -> NDArray[np.float32]:
        """[length], with the channels averaged."""
        from scipy.signal import resample_poly

        samples, rate = _decoded(self.data())
        return np.asarray(resample_poly(samples, SAMPLE_RATE, rate), np.float32)


def is_audio(value: object) -> bool:
    """Whether a table's cell is a sound file's bytes, its data URI or its name."""
    if isinstance(value, str):
        return value[:11].lower() == "data:audio/" or bool(_FILE_NAME.search(value[-20:]))
    return isinstance(value, bytes) and bool(_FILE_START.match(value))


def _decoded(data: bytes) -> tuple[NDArray[np.float32], int]:
    """The mean of the channels, and its rate."""
    try:
        import soundfile
    except ImportError:
        raise missing_extra("audio", "reading audio") from None
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            rate, stated = file.samplerate, file.frames
            if rate * file.channels > _MOST_SAMPLES_A_SECOND:
                raise LimitError(
                    f"the clip has {file.channels} channels at {rate:,} Hz. Save it with fewer, or slower."
                )
            samples = file.read(MAX_AUDIO_SECONDS * rate + 1, "float32", always_2d=True).mean(axis=1)
    except soundfile.LibsndfileError as error:
        raise InputError(f"not audio that can be read ({error.error_string.rstrip('.')}). {_REMEDY}") from None
    if len(samples) > MAX_AUDIO_SECONDS * rate:
        lasts = f"{max(stated, len(samples)) / rate:,.2f} s"
        raise InputError(f"the clip lasts {lasts}, over the limit of {MAX_AUDIO_SECONDS} s. Give it as several clips.")
    if len(samples) < _SHORTEST_SECONDS * rate:
        raise InputError(f"the clip is empty, at {1000 * len(samples) / rate:.0f} ms. Record it again.")
    if not np.isfinite(samples).all():
        raise InputError("the clip has samples that are not numbers. Save it again.")
    return samples, rate
