import numpy as np
import pytest
from PIL import Image

from tsr_jax.data import images
from tsr_jax.errors import UserError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
GREY = PIXELS[..., 0]
PALETTE = Image.frombytes("P", (9, 6), bytes(range(54)))
PALETTE.putpalette(PIXELS.tobytes())


@pytest.mark.parametrize("form", ["PPM", "PNG", "BMP", "TIFF", "WEBP"])
def test_the_content_decides_the_format(tmp_path, form):
    Image.fromarray(PIXELS).save(tmp_path / "straße.JPG", form, lossless=True)
    np.testing.assert_array_equal(images.read(tmp_path / "straße.JPG"), PIXELS)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.fromarray(GREY), np.dstack([GREY] * 3)),
        (Image.fromarray(GREY.astype(np.uint16) * 257), np.dstack([GREY] * 3)),
        (Image.fromarray(PIXELS).convert("CMYK"), PIXELS),
        (PALETTE, PIXELS),
        (Image.fromarray(np.dstack([PIXELS, 0 * GREY])), np.full_like(PIXELS, 255)),
    ],
    ids=["grey", "16-bit", "cmyk", "palette", "transparent"],
)
def test_every_mode_becomes_rgb(tmp_path, image, expected):
    image.save(tmp_path / "sign.tif")
    np.testing.assert_array_equal(images.read(tmp_path / "sign.tif"), expected)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "sign.png", exif=exif)
    np.testing.assert_array_equal(images.read(tmp_path / "sign.png"), PIXELS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an image"),
        (b"P6 9 6 255 abc", "truncated"),
        (b"P6 12000 12000 255 ", "limit"),
        (b"P6 90000 90000 255 ", "limit"),
    ],
)
def test_bad_files_are_named(tmp_path, content, cause):
    (tmp_path / "bad.ppm").write_bytes(content)
    with pytest.raises(UserError, match=f"bad.ppm.*{cause}"):
        images.read(tmp_path / "bad.ppm")


@pytest.mark.parametrize("array", [PIXELS / 255, GREY, PIXELS[:0], PIXELS.transpose(2, 0, 1)])
def test_arrays_that_are_not_rgb_bytes_are_refused(array):
    with pytest.raises(UserError, match="RGB uint8"):
        images.as_pixels(array)


def test_folders_are_searched_without_their_litter(tmp_path):
    root = tmp_path / ".photos"
    for name in ("b.PNG", "a/c.jpg", "._b.PNG", "__MACOSX/b.png", ".cache/b.png", "notes.txt"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert list(images.find([str(root)])) == [str(root / "a/c.jpg"), str(root / "b.PNG")]


def test_linked_folders_are_searched_and_loops_are_not(tmp_path):
    for name in ("photos", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "elsewhere/a.png").touch()
    (tmp_path / "photos/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "photos")
    assert list(images.find([str(tmp_path / "photos")])) == [str(tmp_path / "photos/link/a.png")]


def test_wide_pixels_are_read_only_if_their_range_is_known(tmp_path):
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / "sign.pgm")
    np.testing.assert_array_equal(images.read(tmp_path / "sign.pgm")[..., 0], GREY)
    Image.fromarray(GREY.astype(np.int32)).save(tmp_path / "sign.tif")
    with pytest.raises(UserError, match="no known range"):
        images.read(tmp_path / "sign.tif")


@pytest.mark.parametrize("form", ["JPEG", "JPEG2000", "AVIF"])
def test_lossy_formats_come_close(tmp_path, form):
    flat = np.full((16, 16, 3), (200, 30, 60), np.uint8)
    Image.fromarray(flat).save(tmp_path / "sign.png", form)
    np.testing.assert_allclose(images.read(tmp_path / "sign.png"), flat, atol=4)


@pytest.mark.parametrize("header", [b"P6\n9 6\n255\n", b"P6\n# GIMP\n9  6\n255\n"])
def test_ppm_headers_and_pixels_that_look_like_spaces(tmp_path, header):
    pixels = np.where(PIXELS > 200, PIXELS, ord("\n")).astype(np.uint8)
    (tmp_path / "sign.ppm").write_bytes(header + pixels.tobytes() + b"\n")
    np.testing.assert_array_equal(images.read(tmp_path / "sign.ppm"), pixels)
