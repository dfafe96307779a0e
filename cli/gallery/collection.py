"""Selecting the files that a gallery shows."""

import os
from pathlib import Path

from rdcodec.bitstream.constants import SUFFIX
from rdcodec.cli.gallery.items import BitstreamItem, ImageFileItem, Item
from rdcodec.common.filesystem import iter_files
from rdcodec.errors import FileAccessError, InvalidArgumentError
from rdcodec.formats.discovery import IMAGE_SUFFIXES, is_bitstream_file, is_image_file
from rdcodec.options import DecoderOptions


class Collection:
    """The bitstream `path`, or the archive in the directory `path`, addressed by index.

    Clients never supply a path, and a symbolic link that leaves `path` is not read.
    """

    def __init__(self, path: Path, options: DecoderOptions) -> None:
        self._root = root = Path(os.path.realpath(path))
        files = [root]
        if root.is_dir():
            files = list(iter_files(root, follow_links=False, on_error=lambda *_: None))
        self._items: list[Item] = []
        for file in filter(self._is_readable, files):
            if is_bitstream_file(file):
                self._items.append(BitstreamItem(file, options))
            elif _is_unconverted_image(file):
                self._items.append(ImageFileItem(file, options))
        if not any(is_bitstream_file(item.path) for item in self._items):
            raise InvalidArgumentError(f"{path}: found no bitstreams")
        directory = root if root.is_dir() else root.parent
        self.title = root.name
        self.names = [item.path.relative_to(directory).as_posix() for item in self._items]

    def get_item(self, index: int) -> Item:
        """Return the file with the name `names[index]`."""
        if not self._is_readable(self._items[index].path):
            raise FileAccessError("the file has been moved or replaced by a link")
        return self._items[index]

    def _is_readable(self, path: Path) -> bool:
        real_path = os.path.realpath(path)
        return Path(real_path).is_relative_to(self._root) and os.path.isfile(real_path)  # noqa: PTH113


def _is_unconverted_image(path: Path) -> bool:
    """Return whether `path` is an image, and not a raw file, with no bitstream beside it."""
    bitstream_paths = (str(path.with_suffix(SUFFIX)), f"{path}{SUFFIX}")
    is_image = path.suffix.lower() in IMAGE_SUFFIXES and is_image_file(path)
    return is_image and not any(map(os.path.exists, bitstream_paths))
