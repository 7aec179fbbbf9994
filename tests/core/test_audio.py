"""Clips as people record them, and requests that carry them."""

import pickle

import numpy as np
import pytest

from decision import InputError
from decision.core.audio import Clip
from decision.core.formats.startlux import StartLux
from decision.core.marks import render_with_images
from decision.core.prompts import IMAGE_SLOT
from decision.core.requests import make_request, parse_request
from tests.support.pictures import filled
from tests.support.sounds import recorded, tune, wire

QUESTIONS = {"q": {"type": "noul"}}
CLIP = recorded(tune())


@pytest.mark.parametrize(
    ("rate", "kind", "subtype", "tolerance"),
    [
        (44_100, "WAV", "PCM_16", 0.005),
        (8_000, "WAV", "ULAW", 0.03),
        (96_000, "FLAC", "PCM_24", 0.005),
        (48_000, "OGG", "VORBIS", 0.05),
        (22_050, "MP3", None, 0.05),
    ],
)
def test_any_rate_and_format_gives_the_same_sound_with_its_channels_averaged(rate, kind, subtype, tolerance):
    left, right = tune(1, 1, rate), tune(2, 1, rate)
    clip = Clip.of_bytes(recorded(np.stack([left, right], axis=1), rate, kind, subtype))
    assert len(clip.samples()) == clip.length == 16_000
    assert np.abs(clip.samples() - (tune(1, 1) + tune(2, 1)) / 2)[200:-200].max() < tolerance


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (recorded(np.zeros(8000 * 45), 8000, "FLAC"), "lasts 45.00 s, over the limit of 30 s"),
        (recorded(np.zeros(0)), "empty, at 0 ms"),
        (recorded(np.full(800, np.nan)), "not numbers"),
        (recorded(np.zeros((9, 64)), 48_000), "64 channels"),
        (b"\0\0\0\x20ftypM4A " + bytes(99), "Save it as WAV, FLAC, OGG or MP3"),
        (b"", "not audio"),
        ("https://example.com/a.wav", "never fetched"),
        ("absent.wav", "no such file"),
    ],
    ids=range(8),
)
def test_a_clip_that_cannot_be_heard_whole_is_refused(data, message):
    with pytest.raises(InputError, match=rf"^audio\W+0\W.*{message}"):
        make_request("", QUESTIONS, audio=data)


def test_a_clip_counts_by_its_content_in_every_form(tmp_path):
    (tmp_path / "a.wav").write_bytes(CLIP)
    body = {"state": "", "questions": QUESTIONS}
    forms = [
        make_request("", QUESTIONS, audio=CLIP),
        pickle.loads(pickle.dumps(make_request("", QUESTIONS, audio=[tmp_path / "a.wav"]))),
        parse_request({**body, "media": [wire("audio", CLIP)]}),
        parse_request({**body, "media": [{"type": "audio", "data": "a.wav"}]}, tmp_path),
    ]
    assert len({request.state_hash for request in forms}) == 1
    assert not forms[0].blank
    others = make_request("", QUESTIONS), make_request("", QUESTIONS, audio=recorded(tune(1)))
    assert forms[0].state_hash not in [request.state_hash for request in others]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"media": [{"type": "audio", "data": "a.wav"}]}, "neither base64"),
        ({"media": [wire("video", CLIP)]}, "image or audio"),
        ({"media": [{"type": "audio", "url": "a.wav"}]}, "and 'data'"),
        ({"media": wire("audio", CLIP), "images": ["x"]}, "Move them"),
        ({"media": [wire("image", CLIP)]}, "not an image"),
        ({"media": [wire("audio", CLIP)] * 17}, "limit of 16"),
        ({"audio": wire("audio", CLIP)["data"]}, "under 'media'"),
    ],
)
def test_media_that_would_be_misread_or_ignored_is_refused(more, message):
    with pytest.raises(InputError, match=message):
        parse_request({"state": "", "questions": QUESTIONS, **more})


def test_keys_of_those_names_that_hold_no_media_are_ignored():
    assert not parse_request({"state": "", "questions": QUESTIONS, "media": ["radio"], "audio": "stereo"}).images


def test_clips_go_ahead_of_images_that_stand_at_marks():
    media = [wire("image", filled("red")), wire("audio", CLIP)]
    request = parse_request({"state": "See <image>.", "questions": QUESTIONS, "media": media})
    assert request == make_request("See <image>.", QUESTIONS, filled("red"), CLIP)
    assert isinstance(request.images[0], Clip)
    assert render_with_images(StartLux(), request.state, request.images) == f"{IMAGE_SLOT}\n\nSee {IMAGE_SLOT}."
    assert render_with_images(StartLux(), request.state, request.images[:1]) == f"{IMAGE_SLOT}\n\nSee <image>."
