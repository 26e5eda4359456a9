"""Picture files as upright RGB pictures."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, JpegImagePlugin


def open_picture(path: Path, side: int) -> Image.Image:
    """Upright, on white, and shrunk until its shorter side is `side`. Raises OSError if it is unreadable."""
    if not path.is_file():  # opening a pipe would wait for ever
        raise FileNotFoundError(f"{path} is not a file")
    try:
        with path.open("rb") as file:
            is_jpeg = file.peek(3).startswith(b"\xff\xd8\xff")
            # Image.open refuses 200 megapixels, which phones now take, and which a draft makes small.
            picture = JpegImagePlugin.JpegImageFile(file) if is_jpeg else Image.open(file)
            if picture.format == "EPS":
                raise ValueError("it is a PostScript program")
            picture.draft("RGB", (side, side))
            picture = _as_rgb(ImageOps.exif_transpose(picture))
    except Exception as error:  # decoders raise many kinds
        raise OSError(f"cannot read {path} as a picture: {error}") from error
    shrink = min(side / min(picture.size), 1)
    return picture.resize((round(picture.width * shrink), round(picture.height * shrink)), reducing_gap=3)


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # Pillow would clip these at 255, and few fill their 16 bits
        values = np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)
        values -= min(values.min(), 0)
        picture = Image.fromarray((values * (255 / (values.max() or 1))).round().astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


def content_keys(paths: Sequence[Path]) -> list[Hashable]:
    """Equal for copies of one file. Only files of equal size need to be read."""
    keys: dict[Path, Hashable] = {path: path for path in paths}
    sizes = {}
    for path in keys:
        with suppress(OSError):
            sizes[path] = path.stat().st_size
    n_files = Counter(sizes.values())
    for path in [path for path, size in sizes.items() if size and n_files[size] > 1]:
        with suppress(OSError), path.open("rb") as file:
            keys[path] = hashlib.file_digest(file, "sha256").digest()
    return [keys[path] for path in paths]
