"""Photographs as people have them."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from fastdc.features.images import content_keys, open_picture


def halves(size=(64, 32)):
    """Black on the left and white on the right."""
    picture = Image.new("RGB", size, "white")
    picture.paste("black", (0, 0, size[0] // 2, size[1]))
    return picture


def assert_halves(picture, size):
    assert (picture.mode, picture.size) == ("RGB", size)
    np.testing.assert_allclose(picture, halves(size), atol=40)


@pytest.mark.parametrize(
    "name", ["1.png", "L.jpg", "P.gif", "LA.png", "RGBA.webp", "CMYK.jpg", "CMYK.tif", "LAB.tif", "F.tif"]
)
def test_every_mode_gives_the_same_picture(tmp_path, name):
    halves().convert(name.partition(".")[0]).save(tmp_path / name)
    assert_halves(open_picture(tmp_path / name, 100), (64, 32))


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
def test_sixteen_bits_are_not_clipped(tmp_path, name):
    Image.fromarray(np.tile(np.array([0, 1000, 4000], np.uint16), (3, 1))).save(tmp_path / name)
    assert np.asarray(open_picture(tmp_path / name, 9))[0, :, 0].tolist() == [0, 64, 255]


def test_a_transparent_ground_is_white(tmp_path):
    clear = Image.new("RGBA", (64, 32), "black")
    clear.putalpha(halves().convert("L").point(lambda value: 255 - value))
    clear.save(tmp_path / "alpha.png")
    halves().convert("1").convert("P").save(tmp_path / "palette.gif", transparency=255)
    for name in ("alpha.png", "palette.gif"):
        assert_halves(open_picture(tmp_path / name, 32), (64, 32))


@pytest.mark.parametrize("name", ["turned.jpg", "turned.png", "turned.tif"])
def test_a_turned_camera(tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    halves((640, 320)).transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif)
    assert_halves(open_picture(tmp_path / name, 32), (64, 32))


def test_a_huge_jpeg_is_read_as_a_draft_and_a_huge_png_is_refused(tmp_path, monkeypatch):
    for name in ("huge.jpg", "huge.png"):
        halves((2048, 1024)).save(tmp_path / name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100_000)
    assert_halves(open_picture(tmp_path / "huge.jpg", 32), (64, 32))
    with pytest.raises(OSError, match="huge"):
        open_picture(tmp_path / "huge.png", 32)


def test_unreadable_files_raise_one_kind_of_error(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "whole.jpg")
    whole = (tmp_path / "whole.jpg").read_bytes()
    for name, content in {
        "cut.jpg": whole[:900],
        "head.jpg": whole[:5],
        "0.jpg": b"",
        "t.png": b"hi",
    }.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(OSError, match=name):
            open_picture(tmp_path / name, 32)
    with pytest.raises(OSError, match="absent"):
        open_picture(tmp_path / "absent.jpg", 32)


def test_only_copies_share_a_key(tmp_path):
    for name, content in {"a": "12", "b": "12", "c": "34", "d": "567"}.items():
        (tmp_path / name).write_text(content)
    keys = content_keys([tmp_path / name for name in "abcdde"])
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3, 3, 5]
