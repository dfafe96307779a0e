"""An image's metadata as rows of text."""

from collections.abc import Iterator, Mapping

from PIL.ExifTags import GPSTAGS, IFD, TAGS

from rdcodec.formats.exif import parse_exif
from rdcodec.formats.tiff_structure import Directory, FieldType, get_child, get_field, get_numbers
from rdcodec.image.metadata import Metadata

MAX_TEXT_BYTES = 4000
MAX_NUMBER_COUNT = 16


def iter_metadata_rows(metadata: Metadata) -> Iterator[tuple[str, str]]:
    """Yield a (label, text) pair for each EXIF tag that has a text form, comments and XMP."""
    root = parse_exif(metadata.exif).root
    yield from _iter_tag_rows(root, TAGS)
    yield from _iter_tag_rows(get_child(root, IFD.Exif), TAGS)
    yield from _iter_tag_rows(get_child(root, IFD.GPSInfo), GPSTAGS)
    if metadata.comments:
        yield "Comment", _decode_text(b"\n".join(metadata.comments))
    if metadata.xmp:
        yield "XMP", " ".join(_decode_text(metadata.xmp).split())


def _iter_tag_rows(directory: Directory, names: Mapping[int, str]) -> Iterator[tuple[str, str]]:
    for tag in filter(names.__contains__, directory):
        field = get_field(directory, tag)
        if field and field.type == FieldType.ASCII:
            yield names[tag], _decode_text(field.data)
        elif field and field.type != FieldType.UNDEFINED and field.count <= MAX_NUMBER_COUNT:
            yield names[tag], ", ".join(f"{number:.7g}" for number in get_numbers(directory, tag))


def _decode_text(data: bytes) -> str:
    return data[:MAX_TEXT_BYTES].decode(errors="replace").strip("\0 ")
