"""The pictures in a folder."""

import os
from pathlib import Path

# Pillow reads HEIC only with a plug-in. Without one those files are named as unreadable, not passed over.
PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif"),
    *(".gif", ".bmp", ".tif", ".tiff", ".jp2", ".ppm", ".pgm"),
)
_HIDDEN = (".", "__MACOSX", "@eaDir")  # the last two hold the previews of macOS and Synology


def pictures_in(folder: Path) -> list[Path]:
    """At any depth, in the order of their paths, without hidden files and folders."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]
        shown = (name for name in files if not name.startswith(_HIDDEN))
        found += [Path(parent, name) for name in shown if name.lower().endswith(PICTURE_SUFFIXES)]
    return sorted(found, key=lambda path: path.parts)
