"""Metadata as the tags of a TIFF file."""

import json
import re
from contextlib import suppress
from dataclasses import replace

from PIL.ExifTags import IFD, Base

from rdcodec.formats import exif, maker_notes, photoshop
from rdcodec.formats.tiff_structure import (
    Directory,
    Field,
    FieldType,
    Structure,
    get_bytes,
    get_child,
    get_field,
)
from rdcodec.image.color import get_icc_profile
from rdcodec.image.metadata import UNKNOWN_RESOLUTION, Metadata
from rdcodec.image.raster import RasterImage

XMP_TAG, IPTC_TAG, PHOTOSHOP_TAG, ICC_TAG = 700, 33723, 34377, 34675
PHOTOSHOP_LAYERS_TAG = 37724
FIELDS_BY_TAG = {
    XMP_TAG: "xmp",
    IPTC_TAG: "iptc",
    PHOTOSHOP_TAG: "photoshop_resources",
    ICC_TAG: "icc_profile",
}
RESOLUTION_TAGS = {Base.XResolution, Base.YResolution, Base.ResolutionUnit}
# The tags that say how one file stores its samples, or that hold offsets into that file.
LAYOUT_TAGS = {
    *range(Base.NewSubfileType, Base.FillOrder + 1),
    *(Base.StripOffsets, *range(Base.SamplesPerPixel, Base.MaxSampleValue + 1)),
    *(Base.PlanarConfiguration, *range(Base.FreeOffsets, Base.T6Options + 1), Base.Predictor),
    *range(Base.ColorMap, Base.JPEGTables + 1),
    *range(Base.JPEGProc, Base.ReferenceBlackWhite + 1),
    *(32995, 32996, 32997, 32998),  # SGI's Matteing, DataType, ImageDepth and TileDepth.
    *(34412, 50674, PHOTOSHOP_LAYERS_TAG),  # The first two are Zeiss LSM's and LERC's parameters.
}
# The root directory's tags that go into `Metadata.exif`. The others go into `tiff_tags`.
EXIF_TAGS = {
    *(Base.DocumentName, Base.ImageDescription, Base.Make, Base.Model, Base.Orientation),
    *(Base.PageName, Base.Software, Base.DateTime, Base.Artist, Base.HostComputer),
    *(Base.TransferFunction, Base.WhitePoint, Base.PrimaryChromaticities, Base.Copyright),
    *(Base.Rating, Base.RatingPercent, Base.DateTimeOriginal, Base.PrintImageMatching),
    *(Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject),
    *(IFD.Exif, IFD.GPSInfo),
}
# A MakerNote keeps its offset only if the EXIF block then still fits one JPEG segment.
MAX_PINNED_OFFSET = 60_000
MAX_SHAPE_DESCRIPTION_BYTES = 1 << 20
OME_INTERLEAVED = re.compile(rb'(?<=\sInterleaved=")false')


def parse_metadata(directory: Directory, byte_order: str) -> Metadata:
    """Return the metadata in a page's `directory`, which was read without `LAYOUT_TAGS`."""
    exif_root = {tag: value for tag, value in directory.items() if tag in EXIF_TAGS}
    if exif.get_orientation(exif_root) == 1:
        exif_root.pop(Base.Orientation, None)
    note = get_field(get_child(exif_root, IFD.Exif), Base.MakerNote)
    if note and note.value_offset + note.values.nbytes > MAX_PINNED_OFFSET:
        get_child(exif_root, IFD.Exif)[Base.MakerNote] = maker_notes.move_to_start(note, byte_order)
    other_tags = directory.keys() - EXIF_TAGS - RESOLUTION_TAGS - FIELDS_BY_TAG.keys()
    if not any(get_bytes(directory, Base.PageNumber)[:2]):  # Page 0, of a file with one page.
        other_tags.discard(Base.PageNumber)
    metadata = Metadata(
        icc_profile=get_bytes(directory, ICC_TAG) or None,
        exif=exif.serialize_exif(Structure(byte_order, exif_root)),
        xmp=get_bytes(directory, XMP_TAG).rstrip(b"\0") or None,
        iptc=_remove_iptc_padding(get_bytes(directory, IPTC_TAG)) or None,
        tiff_tags=exif.serialize_exif(Structure(byte_order, {t: directory[t] for t in other_tags})),
    )
    resources = photoshop.add_resources(metadata, get_bytes(directory, PHOTOSHOP_TAG))
    # ImageMagick writes both copies of the IPTC, and can truncate the one in its own tag.
    metadata = replace(
        resources, iptc=max(metadata.iptc, resources.iptc, key=lambda x: len(x or b""))
    )
    return metadata.replace_resolution(exif.get_resolution(directory))


def _remove_iptc_padding(data: bytes) -> bytes:
    """Return `data` without the zeros after its last dataset, which fill a field of type LONG."""
    end = 0
    while data.startswith(b"\x1c", end):
        end += 5 + int.from_bytes(data[end + 3 : end + 5])
    return data if data[end:].strip(b"\0") else data[:end]


def build_structure(image: RasterImage) -> Structure:
    """Return the tags that hold the metadata of `image`, without those of the sample layout."""
    metadata = image.metadata
    structure = exif.parse_exif(metadata.exif)
    tags = structure.root | exif.parse_exif(metadata.tiff_tags).root
    excluded = LAYOUT_TAGS | RESOLUTION_TAGS | {ICC_TAG}
    root = {tag: value for tag, value in tags.items() if tag not in excluded}
    resolution = metadata.get_resolution() or exif.get_resolution(tags) or UNKNOWN_RESOLUTION
    root |= exif.build_resolution_fields(resolution)
    if description := get_bytes(root, Base.ImageDescription):
        description = _update_layout_description(description, image)
        root[Base.ImageDescription] = Field.from_bytes(FieldType.ASCII, description)
    blocks = {
        XMP_TAG: (FieldType.BYTE, metadata.xmp),
        IPTC_TAG: (FieldType.UNDEFINED, metadata.iptc),
        PHOTOSHOP_TAG: (FieldType.BYTE, metadata.photoshop_resources),
        ICC_TAG: (FieldType.UNDEFINED, get_icc_profile(image)),
    }
    root |= {tag: Field.from_bytes(type_, data) for tag, (type_, data) in blocks.items() if data}
    return Structure(structure.byte_order, root)


def _update_layout_description(description: bytes, image: RasterImage) -> bytes:
    """Correct the descriptions by which tifffile and OME readers reshape the samples."""
    if b"<OME" in description:
        return OME_INTERLEAVED.sub(b"true", description) if image.mode != "L" else description
    if description.startswith(b'{"') and len(description) < MAX_SHAPE_DESCRIPTION_BYTES:
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            content = json.loads(description.rstrip(b"\0"))
            shape = [length for length in image.array.shape if length != 1]
            if [length for length in content["shape"] if length != 1] != shape:
                content["shape"] = image.array.shape
                content.update({"axes": "YXS"[: image.array.ndim]} if "axes" in content else {})
                return json.dumps(content).encode() + b"\0"
    return description
