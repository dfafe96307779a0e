"""What an output format can represent, and fitting metadata into that."""

from dataclasses import replace
from enum import Flag, auto
from typing import Any

from PIL.ExifTags import IFD, Base

from rdcodec.formats import exif, geotiff, png_text
from rdcodec.formats.tiff_structure import Field, FieldType, Structure, get_bytes, get_child
from rdcodec.image.metadata import UNIT_NONE, Metadata


class Capability(Flag):
    """What an output format can represent, in addition to 8-bit RGB samples."""

    GRAY = auto()
    ALPHA = auto()
    BINARY_ALPHA = auto()  # Each pixel is opaque or fully transparent.
    DEPTH_16 = auto()
    DEPTH_10 = auto()  # 16-bit samples are rounded to 10 bits.
    CMYK = auto()
    PROFILE = auto()
    QUALITY = auto()  # The format is lossy, and has a quality setting.
    EXIF = auto()
    XMP = auto()
    DPI = auto()
    IPTC = auto()  # With Photoshop's other resources.
    COMMENTS = auto()
    HDR_METADATA = auto()  # mDCV and cLLI.
    PNG_CHUNKS = auto()  # Text, sBIT and other ancillary chunks.
    TIFF_TAGS = auto()
    JPEG_SEGMENTS = auto()


# For each `Metadata` field that not every format holds: its name in warnings, and what it needs.
REQUIREMENTS = {
    "exif": ("EXIF", Capability.EXIF),
    "xmp": ("XMP", Capability.XMP),
    "dpi": ("resolution", Capability.DPI),
    "exact_resolution": ("resolution", Capability.DPI),
    "iptc": ("IPTC", Capability.IPTC),
    "photoshop_resources": ("Photoshop resources", Capability.IPTC),
    "comments": ("comments", Capability.COMMENTS),
    "mastering_display": ("mDCV", Capability.HDR_METADATA),
    "content_light_level": ("cLLI", Capability.HDR_METADATA),
    "significant_bits": ("sBIT", Capability.PNG_CHUNKS),
    "png_text": ("PNG text", Capability.PNG_CHUNKS),
    "png_chunks": ("PNG chunks", Capability.PNG_CHUNKS),
    "tiff_tags": ("TIFF tags", Capability.TIFF_TAGS),
    "jpeg_segments": ("JPEG segments", Capability.JPEG_SEGMENTS),
}
EXIF_TAGS_BY_KEYWORD = {
    "Title": Base.DocumentName,
    "Author": Base.Artist,
    "Description": Base.ImageDescription,
    "Copyright": Base.Copyright,
    "Software": Base.Software,
    "Source": Base.Model,
}
MAX_EXIF_TEXT_BYTES = 4096  # Longer text could push the EXIF block out of one JPEG segment.
MAX_LISTED_NAMES = 6


def fit_metadata(metadata: Metadata, capabilities: Capability) -> tuple[Metadata, list[str]]:
    """Return `metadata` within `capabilities`, and the names of the items that were removed.

    Text and resolution that the format cannot store move to their EXIF equivalents.
    """
    missing = ~capabilities
    if Capability.PNG_CHUNKS in missing:
        metadata = _move_png_comments(metadata)
    if Capability.EXIF in capabilities:
        metadata = _move_to_exif(metadata, missing)
    lost = [
        name
        for name, (_, capability) in REQUIREMENTS.items()
        if capability in missing and getattr(metadata, name)
    ]
    if _has_unitless_scale(metadata) and Capability.TIFF_TAGS in missing:
        lost.append("exact_resolution")
    names = list(dict.fromkeys(_describe_item(metadata, name) for name in lost))
    cleared: dict[str, Any] = {name: getattr(Metadata, name) for name in lost}
    return replace(metadata, **cleared), names


def _has_unitless_scale(metadata: Metadata) -> bool:
    """PNG and JPEG store a resolution without a unit only as the pixel aspect ratio."""
    resolution = metadata.get_resolution()
    return bool(resolution and resolution.unit == UNIT_NONE and resolution.x == resolution.y)


def _move_png_comments(metadata: Metadata) -> Metadata:
    comments, others = list(metadata.comments), []
    for entry in metadata.png_text:
        if png_text.get_keyword(entry).capitalize() == png_text.COMMENT_KEYWORD:
            comments.append(png_text.get_text(entry))
        else:
            others.append(entry)
    return replace(metadata, comments=tuple(comments), png_text=tuple(others))


def _move_to_exif(metadata: Metadata, missing: Capability) -> Metadata:
    structure = exif.parse_exif(metadata.exif)
    if metadata.exif and not structure.root:  # Unreadable EXIF stays verbatim.
        return metadata
    root = structure.root
    original_tags = (set(root), set(get_child(root, IFD.Exif)))
    if Capability.PNG_CHUNKS in missing:
        entries = [entry for entry in metadata.png_text if not _add_text_entry(structure, entry)]
        metadata = replace(metadata, png_text=tuple(entries))
    comment = b"\n".join(metadata.comments).replace(b"\0", b"")
    if comment and Capability.COMMENTS in missing and _add_comment(structure, comment):
        metadata = replace(metadata, comments=())
    # The resolution alone does not justify an EXIF block, which strip=True must not produce.
    resolution = metadata.get_resolution()
    if resolution and Capability.DPI in missing and root and Base.XResolution not in root:
        root |= exif.build_resolution_fields(resolution)
    needs_exif = Capability.DPI in missing or _has_unitless_scale(metadata)
    if needs_exif and exif.get_resolution(root) == resolution:
        metadata = metadata.replace_resolution(None)
    is_changed = original_tags != (set(root), set(get_child(root, IFD.Exif)))
    return replace(metadata, exif=exif.serialize_exif(structure)) if is_changed else metadata


def _add_text_entry(structure: Structure, entry: bytes) -> bool:
    tag = EXIF_TAGS_BY_KEYWORD.get(png_text.get_keyword(entry).capitalize())
    text = png_text.get_text(entry)
    return bool(tag and len(text) <= MAX_EXIF_TEXT_BYTES and _add_text(structure, tag, text))


def _add_text(structure: Structure, tag: int, text: bytes) -> bool:
    """Store `text` in the root field `tag` if that is absent. Return whether it holds `text`."""
    structure.root.setdefault(tag, Field.from_text(text))
    return get_bytes(structure.root, tag).rstrip(b"\0") == text


def _add_comment(structure: Structure, comment: bytes) -> bool:
    if _add_text(structure, Base.ImageDescription, comment):
        return True
    child = get_child(structure.root, IFD.Exif)
    if Base.UserComment in child:
        return get_bytes(child, Base.UserComment)[8:].rstrip(b"\0") == comment
    character_code = b"ASCII\0\0\0" if comment.isascii() else bytes(8)
    child[Base.UserComment] = Field.from_bytes(FieldType.UNDEFINED, character_code + comment)
    structure.root[IFD.Exif] = child
    return True


def _describe_item(metadata: Metadata, name: str) -> str:
    """Return the label of the field `name`, with the keywords, types or tags that it contains."""
    tags = exif.parse_exif(metadata.tiff_tags).root
    parts = {
        "png_text": (ascii(png_text.get_keyword(entry)) for entry in metadata.png_text),
        "png_chunks": (ascii(chunk[:4])[2:-1] for chunk in metadata.png_chunks),
        "tiff_tags": ("GeoTIFF" if tag in geotiff.TAGS else str(tag) for tag in tags),
        "jpeg_segments": (f"APP{int.from_bytes(x[:1]) % 16}" for x in metadata.jpeg_segments),
    }
    listed = list(dict.fromkeys(parts.get(name, ())))
    listed = listed[:MAX_LISTED_NAMES] + ["..."] * (len(listed) > MAX_LISTED_NAMES)
    return REQUIREMENTS[name][0] + (f" ({', '.join(listed)})" if listed else "")
