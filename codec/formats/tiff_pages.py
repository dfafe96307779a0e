"""Selecting the full-resolution image among the pages of a `tifffile.TiffFile`."""

from itertools import islice
from typing import Any

import numpy as np
import tifffile

from rdcodec.common.arrays import Doubles, Samples
from rdcodec.common.tiling import divide_up
from rdcodec.errors import (
    CorruptDataError,
    TruncatedDataError,
    UnsupportedInputError,
    build_multipage_error,
)

RAW_PHOTOMETRICS = (tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW)
# At offset 8 of Canon CR2 and Phase One IIQ files, whose directories do not describe the raw data.
RAW_SIGNATURES = (b"CR\2", b"IIII", b"MMMM")
MAX_PAGE_COUNT = 256
MAX_GRID_SIZE, MIN_CORRELATION = 64, 0.98


def select_pages(tiff: Any, signature: bytes) -> tuple[Any, list[Any]]:
    """Return the largest page, and the other pages that are not marked as reduced versions of it.

    `signature` is the bytes after the header. The caller must check the other pages with
    `is_reduced_copy`. Their total size is at most half of the largest page's.
    """
    top_level = [page.aspage() for page in islice(tiff.pages, MAX_PAGE_COUNT)]
    if not top_level:
        raise TruncatedDataError("the TIFF file is truncated: it has no image directory")
    page_groups = [[page, *islice(page.pages or (), MAX_PAGE_COUNT)] for page in top_level]
    pages = [page for group in page_groups for page in group]
    if signature.startswith(RAW_SIGNATURES) or any(
        x.photometric in RAW_PHOTOMETRICS for x in pages
    ):
        raise UnsupportedInputError("camera raw files are not supported; develop the image first")
    if any(len(group) <= len(group[0].subifds or ()) for group in page_groups):
        raise CorruptDataError("a subdirectory of the TIFF file cannot be read")
    largest = max(pages, key=lambda page: (count_pixels(page), not page.is_reduced))
    # A page and its SubIFDs show one image, even if the smaller ones are not flagged as reduced.
    group = next(group for group in page_groups if largest in group)
    known = [largest, *(page for page in group if count_pixels(page) < count_pixels(largest))]
    others = [page for page in pages if not page.is_reduced and page not in known]
    is_stack = largest.imagedepth > 1 or (len(pages) == 1 and _describes_stack(tiff))
    has_large_pages = 2 * sum(map(count_pixels, others)) > count_pixels(largest)
    if is_stack or has_large_pages or len(top_level) == MAX_PAGE_COUNT:
        raise build_multipage_error()
    return largest, others


def count_pixels(page: Any) -> int:
    """Return the width of `page` times its height."""
    return int(page.imagelength * page.imagewidth)


def _describes_stack(tiff: Any) -> bool:
    """ImageJ and tifffile can store a stack as one directory whose description has its shape."""
    try:
        return bool(tiff.series[0].size > tiff.pages.first.size)
    except (ValueError, TypeError, KeyError):  # The description is free text.
        return False


def is_reduced_copy(small: Samples, large: Samples) -> bool:
    """Return whether `small` has the aspect ratio of `large` and correlates with it on a grid."""
    height, width = small.shape[:2]
    if abs(height * large.shape[1] - width * large.shape[0]) > sum(large.shape[:2]):
        return False
    shape = tuple(min(MAX_GRID_SIZE, divide_up(length, 4)) for length in (height, width))
    first, second = (x - x.mean() for x in (_average_blocks(y, shape) for y in (small, large)))
    return bool(
        (first * second).sum() > MIN_CORRELATION * np.sqrt((first**2).sum() * (second**2).sum())
    )


def _average_blocks(samples: Samples, shape: tuple[int, ...]) -> Doubles:
    """Return the mean over all channels of each block in a grid of `shape`."""
    bands = np.array_split(samples, _get_boundaries(samples.shape[0], shape[0]))
    columns = _get_boundaries(samples.shape[1], shape[1])
    return np.array([[block.mean() for block in np.split(band, columns, 1)] for band in bands])


def _get_boundaries(length: int, count: int) -> list[int]:
    return [round(length * index / count) for index in range(1, count)]
