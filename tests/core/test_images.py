"""Image files as people save them, their limits, and their place in a request."""

import base64
import io
import pickle
import struct
import zlib

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from decision import Decider, InputError, Noul
from decision.core.formats import FORMATS
from decision.core.images import Image
from decision.core.marks import render_with_images
from decision.core.media import Folder
from decision.core.prompts import IMAGE_SLOT
from decision.core.requests import make_request, parse_request
from decision.core.scores import Temperatures
from decision.scorers.cascade import CascadeScorer, Member
from decision.support.errors import LimitError
from decision.support.limits import MAX_IMAGE_BYTES, MAX_IMAGES
from decision.support.values import digest
from tests.support.pictures import cut_short, encoded, filled, noise
from tests.support.scorers import ColourScorer, KeywordScorer

NOUL = {"q": {"type": "noul", "instructions": "Is it so?"}}
COLOUR = {"colour": {"criteria": ["red", "green", "blue"]}}
RED, BLUE = filled("red"), filled("blue")
PHOTO = noise()
GREY = PHOTO.convert("L")


def rotated_by_a_camera(kind):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    return encoded(PHOTO.transpose(PIL.Image.Transpose.ROTATE_90), kind, exif=exif, quality=100, subsampling=0)


def with_a_hidden_corner(mode):
    """Black under its transparent part, as editors save it."""
    picture = PHOTO.convert("RGBA")
    picture.paste((0, 0, 0, 0), (0, 0, 40, 40))
    return encoded(picture.quantize() if mode == "P" else picture.convert(mode))


def with_a_white_corner(picture):
    picture = picture.convert("RGB")
    picture.paste("white", (0, 0, 40, 40))
    return picture


SAVED = {
    **{kind: (encoded(PHOTO, kind, quality=100), PHOTO) for kind in ("JPEG", "WEBP", "BMP", "GIF", "AVIF")},
    **{f"rotated {kind}": (rotated_by_a_camera(kind), PHOTO) for kind in ("JPEG", "PNG", "WEBP")},
    "CMYK": (encoded(PHOTO.convert("CMYK"), "JPEG", quality=100), PHOTO),
    "alpha": (with_a_hidden_corner("RGBA"), with_a_white_corner(PHOTO)),
    "grey alpha": (with_a_hidden_corner("LA"), with_a_white_corner(GREY)),
    "palette alpha": (with_a_hidden_corner("P"), with_a_white_corner(PHOTO)),
    "16-bit": (encoded(PIL.Image.fromarray(np.asarray(GREY, np.uint16) * 257)), GREY),
    "float": (encoded(PIL.Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF"), GREY),
    **{
        f"animated {kind}": (encoded(PHOTO, kind, save_all=True, append_images=[noise(1)], quality=100), PHOTO)
        for kind in ("GIF", "PNG", "WEBP", "MPO")
    },
}


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second.convert("RGB"), float)).mean()


@pytest.mark.parametrize("name", SAVED)
def test_a_file_is_seen_as_a_viewer_shows_it_here_and_by_a_server_that_ignores_its_quirks(name):
    data, shown = SAVED[name]
    image = Image.of_bytes(data)
    assert image.pixels().mode == "RGB"
    assert distance(image.pixels(), shown) < 8 < distance(noise(1), shown) / 3
    with PIL.Image.open(io.BytesIO(image.portable()[1])) as sent:
        assert distance(sent.convert("RGB"), shown) < 8


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "AVIF"])
def test_every_orientation_is_turned_once(kind):
    for orientation in range(1, 9):
        (exif := PIL.Image.Exif())[0x0112] = orientation
        data = encoded(PHOTO, kind, exif=exif)
        assert (
            distance(Image.of_bytes(data).pixels(), PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data)))) == 0
        )


def heic(picture, **settings):
    pillow_heif = pytest.importorskip("pillow_heif", reason="pillow-heif is not installed")
    file = io.BytesIO()
    pillow_heif.from_pillow(picture).save(file, quality=-1, chroma=444, **settings)
    return file.getvalue()


def test_a_phones_heic_photo_is_upright_and_reaches_a_server_as_jpeg_without_its_place():
    exif = PIL.Image.Exif()
    exif[0x0112], exif[0x8825] = 6, {1: "N"}
    data = heic(PHOTO.transpose(PIL.Image.Transpose.ROTATE_90), exif=exif.tobytes())
    for brand in (b"heic", b"mif1"):
        image = Image.of_bytes(data[:8] + brand + data[12:])
        assert distance(image.pixels(), PHOTO) < 2
    with PIL.Image.open(io.BytesIO(image.portable()[1])) as sent:
        assert (sent.format, sent.size, dict(sent.getexif())) == ("JPEG", PHOTO.size, {})
    for length in (40, len(data) // 2):
        with pytest.raises(InputError, match="cut short"):
            Image.of_bytes(data[:length]).pixels()


def test_a_cameras_tag_of_the_wrong_type_does_not_stop_the_turn():
    tags = struct.pack("<HHI4s", 0x0112, 3, 1, b"\6") + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    data = encoded(PHOTO, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4), dpi=(72, 72))
    assert Image.of_bytes(data).pixels().size == PHOTO.size[::-1]


def test_a_server_is_not_told_where_a_photo_was_taken_nor_sent_a_large_one_as_png():
    (exif := PIL.Image.Exif()).get_ifd(0x8825)[27] = b"at home"
    assert b"at home" in (data := encoded(PHOTO, "JPEG", exif=exif))
    assert b"at home" not in Image.of_bytes(data).portable()[1]
    assert Image.of_picture(noise(0, (2500, 1900))).portable()[0] == "jpeg"


def test_a_batch_holds_only_so_many_bytes_of_images_at_a_time(monkeypatch):
    monkeypatch.setattr("decision.core.decider._WINDOW_BYTES", 2 * len(RED))
    scorer, scored_before = ColourScorer(), []

    def requests():
        for _ in range(5):
            scored_before.append(len(scorer.seen))
            yield "", COLOUR, RED

    assert len(Decider(scorer).decide_batch(requests())) == 5
    assert scored_before == [0, 0, 2, 2, 4]


def test_a_path_bytes_base64_and_a_pillow_image_give_the_same_pixels(tmp_path):
    data = rotated_by_a_camera("PNG")
    (path := tmp_path / "a photo.png").write_bytes(data)
    text = base64.b64encode(data).decode()
    forms = [path, "a photo.png", bytearray(data), text, f"data:image/png;base64,{base64.encodebytes(data).decode()}"]
    assert {Image.read(form, Folder(tmp_path)) for form in forms} == {
        Image.read(base64.urlsafe_b64encode(data).decode(), None)
    }
    with PIL.Image.open(path) as picture:
        assert distance(Image.read(picture, None).pixels(), PHOTO) == 0


def png_header(width, height):
    """With no pixels after it, so a refusal for size shows that nothing was decoded."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (png_header(9000, 9000), "9,000 × 9,000 pixels are more than"),
        (png_header(60_000, 60_000), "more than the limit of 67,108,864 pixels"),
        (png_header(5000, 2), "over 200 times"),
        ([RED] * (MAX_IMAGES + 1), "17 are more than"),
    ],
    ids=["pixels", "bomb", "ratio", "count"],
)
def test_limits_are_refused_before_decoding(images, message):
    with pytest.raises(LimitError, match=message):
        make_request("", NOUL, images)


def test_a_file_over_the_byte_limit_is_refused(tmp_path):
    with (tmp_path / "large.png").open("wb") as file:
        file.write(RED)
        file.truncate(MAX_IMAGE_BYTES + 1)
    with pytest.raises(LimitError, match=r"images\.0: .*large\.png.*larger than"):
        make_request("", NOUL, tmp_path / "large.png")


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("https://example.invalid/a.png", "never fetched"),
        ("missing.png", "no such file"),
        (".", "not a file"),
        ("a\0.png", "no such file"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not an image"),
        (b"", "not an image"),
        (3, "an image is a path"),
    ],
)
def test_what_is_no_image_is_refused_with_its_place(image, message):
    with pytest.raises(InputError, match=rf"images\.1: .*{message}"):
        make_request("", NOUL, [RED, image])


def test_a_damaged_or_changed_file_is_an_error_and_a_copy_for_a_worker_holds_the_bytes(tmp_path):
    with pytest.raises(InputError, match="cut short"):
        Image.of_bytes(cut_short()).pixels()
    (path := tmp_path / "a.png").write_bytes(RED)
    image = Image.of_file(path)
    copy = pickle.loads(pickle.dumps(image))
    path.write_bytes(BLUE)
    assert copy.data() == RED
    with pytest.raises(InputError, match=r"a\.png.*has changed"):
        image.pixels()


def test_a_wire_request_opens_no_file_without_a_folder(tmp_path):
    (path := tmp_path / "red").write_bytes(RED)
    body = {"state": "", "questions": NOUL, "images": [str(path)]}
    assert parse_request(body, tmp_path).images
    with pytest.raises(InputError, match=r"images\.0"):
        parse_request(body)
    with pytest.raises(InputError, match="is outside"):
        parse_request(body, tmp_path / "requests")


def test_a_wire_request_with_image_for_images_is_not_answered_from_its_text():
    with pytest.raises(InputError, match=r"image: .* under 'images'"):
        parse_request({"state": "", "questions": NOUL, "image": base64.b64encode(RED).decode()})


def test_images_enter_every_hash_and_leave_those_of_text_alone():
    text = make_request("s", NOUL)
    assert text.state_hash == digest("s")
    assert text.content_hash() == digest(["s", [("q", text.questions["q"].fingerprint)]])
    requests = [make_request("s", NOUL, images) for images in (None, RED, BLUE, [RED, BLUE], [BLUE, RED])]
    assert len({each.state_hash for each in requests}) == len({each.content_hash() for each in requests}) == 5
    assert make_request("s", NOUL, [RED]).state_hash == requests[1].state_hash
    assert make_request(" ", NOUL).blank
    assert not make_request(" ", NOUL, RED).blank


@pytest.mark.parametrize(
    ("state", "count", "expected"),
    [
        ("Late.", 1, "@\n\nLate."),
        ("Late.", 2, "Image 1: @\nImage 2: @\n\nLate."),
        ({}, 1, "@"),
        ("Before <image>, after <image>", 2, "Before @, after @"),
        ({"<image>": ["<image>"]}, 1, '{"<image>": ["@"]}'),
        ("An <image> tag", 0, "An <image> tag"),
    ],
)
def test_images_stand_at_their_marks_or_first(state, count, expected):
    images = [Image.of_picture(PHOTO)] * count
    assert render_with_images(FORMATS["startlux"], state, images) == expected.replace("@", IMAGE_SLOT)


def test_marks_must_number_the_images_and_no_text_can_hold_a_slot():
    with pytest.raises(InputError, match="state: it has 1 <image> mark for 2 images"):
        make_request("<image>", NOUL, [RED, BLUE])
    for state, questions in ((IMAGE_SLOT, NOUL), ("", {"q": {"type": "noul", "instructions": IMAGE_SLOT}})):
        with pytest.raises(InputError, match="no Unicode character"):
            make_request(state, questions, RED)


def with_assets(state, questions=NOUL):
    assets = {"@1": {"data_base64": base64.b64encode(RED).decode()}, "@10": {"part": "p"}}
    return parse_request({"state": state, "questions": questions, "assets": assets}, None, {"p": BLUE})


def test_assets_stand_wherever_the_state_names_them():
    request = with_assets({"after": "@10", "before": ["see @1, not <image>"]})
    assert request.state == {"after": "<image>", "before": ["see <image>, not <\u200bimage>"]}
    assert [image.data() for image in request.images] == [BLUE, RED]
    assert [image.data() for image in with_assets("neither").images] == [RED, BLUE]
    with pytest.raises(InputError, match=r"assets\.@1: the state names other"):
        with_assets("@10")
    with pytest.raises(InputError, match=r"questions\.q: it names the asset '@1'"):
        with_assets("@1 @10", {"q": Noul(instructions="Is @1 red?")})


def test_a_scorer_that_reads_no_images_is_never_given_any():
    scorer = KeywordScorer()
    text, pictured = Decider(scorer).decide_batch([("red", COLOUR), ("red", COLOUR, RED)], return_errors=True)
    assert text.answers["colour"].choice == "red"
    assert "keywords reads text only" in str(pictured)
    assert [request.images for request in scorer.seen] == [()]


def test_a_cascade_hands_images_on_and_needs_a_second_model_that_reads_them():
    def cascade(first, second):
        return Decider(CascadeScorer(Member(first, Temperatures()), Member(second, Temperatures()), 0.99))

    for first in (KeywordScorer(), ColourScorer()):
        assert cascade(first, ColourScorer()).decide("", COLOUR, images=BLUE).answers["colour"].choice == "blue"
    with pytest.raises(InputError, match="reads text only"):
        cascade(ColourScorer(), KeywordScorer()).decide("", COLOUR, images=BLUE)
