"""Metadata as the application and comment segments of a JPEG file."""

import struct
from collections.abc import Iterable, Iterator
from fractions import Fraction

from rdcodec.errors import LimitExceededError
from rdcodec.formats import exif, photoshop, xmp
from rdcodec.formats.jpeg_segments import (
    APP0,
    APP1,
    APP2,
    APP8,
    APP11,
    APP13,
    APP14,
    COM,
    MAX_PAYLOAD_BYTES,
    Segment,
    serialize_segment,
)
from rdcodec.image.metadata import UNIT_CENTIMETER, UNIT_INCH, UNIT_NONE, Metadata, Resolution

# Each kind of segment, as its marker and the identifier that starts its payload.
JFIF = (APP0, b"JFIF\0")
EXIF = (APP1, exif.EXIF_PREFIX)
XMP = (APP1, b"http://ns.adobe.com/xap/1.0/\0")
XMP_EXTENSION = (APP1, b"http://ns.adobe.com/xmp/extension/\0")
ICC = (APP2, b"ICC_PROFILE\0")
MPF = (APP2, b"MPF\0")
ISO_GAIN_MAP = (APP2, b"urn:iso:std:iso:ts:21496:-1\0")
PHOTOSHOP = (APP13, b"Photoshop 3.0\0")
COMMENT = (COM, b"")
JUMBF = (APP11, b"JP")  # Content credentials or JPEG XT layers, bound to the file's exact bytes.
PARSED_KINDS = (JFIF, EXIF, XMP, XMP_EXTENSION, ICC, PHOTOSHOP, COMMENT, JUMBF)
# These describe the coding or the layout of the source file, so they are not copied.
STRUCTURAL_KINDS = (
    *((APP0, b"JFXX\0"), (APP0, b"AVI1"), (APP0, b"AMPF"), (APP8, b"SPIFF\0"), (APP14, b"Adobe")),
    *(MPF, ISO_GAIN_MAP),
)
JFIF_FIELDS = struct.Struct(">2sBHH2x")  # Version, unit, and horizontal and vertical density.
JFIF_UNITS = (UNIT_NONE, UNIT_INCH, UNIT_CENTIMETER)
EXTENSION_HEADER = struct.Struct(">32sII")  # GUID, total length, and this part's offset.
MAX_STANDARD_XMP_BYTES = 61_000  # Leaves room in the segment to declare attachments.
MAX_DENSITY, MAX_ICC_PARTS = 0xFFFF, 255


def parse_metadata(segments: Iterable[Segment]) -> Metadata:
    """Return the metadata in `segments`, with the EXIF orientation as it is stored."""
    payloads: dict[tuple[int, bytes], list[bytes]] = {kind: [] for kind in PARSED_KINDS}
    others = []
    for segment in filter(lambda segment: segment.is_metadata, segments):
        if kind := next((kind for kind in PARSED_KINDS if segment.matches(*kind)), None):
            payloads[kind].append(segment.payload[len(kind[1]) :])
        elif not any(segment.matches(*kind) for kind in STRUCTURAL_KINDS):
            others.append(bytes([segment.marker]) + segment.payload)
    metadata = Metadata(
        icc_profile=_join_profile(payloads[ICC]),
        exif=b"".join(payloads[EXIF]).removeprefix(exif.EXIF_PREFIX) or None,
        xmp=_join_xmp(payloads[XMP], payloads[XMP_EXTENSION]),
        comments=tuple(filter(None, payloads[COMMENT])),
        jpeg_segments=tuple(others),
    )
    metadata = photoshop.add_resources(metadata, b"".join(payloads[PHOTOSHOP]))
    return metadata.replace_resolution(_parse_resolution(payloads[JFIF], metadata.exif))


def _join_profile(parts: list[bytes]) -> bytes | None:
    """Each part starts with its ordinal and the part count. An incomplete profile is ignored."""
    parts = sorted(set(parts))
    is_complete = parts and all(int.from_bytes(part[1:2]) == len(parts) for part in parts)
    return b"".join(part[2:] for part in parts) or None if is_complete else None


def _join_xmp(packets: list[bytes], parts: list[bytes]) -> bytes | None:
    if not packets:
        return None
    guids = {guid for guid in {part[:32] for part in parts} if guid in packets[0]}
    # The header's big-endian fields make the parts sort by offset.
    ordered = sorted({part for part in parts if part[:32] in guids})
    extension = b"".join(part[EXTENSION_HEADER.size :] for part in ordered)
    packet = packets[0]
    for addition in (extension, *(other for other in packets[1:4] if other != packets[0])):
        packet = xmp.merge_extension(packet, addition)
    return packet or None


def _parse_resolution(jfif_payloads: list[bytes], exif_data: bytes | None) -> Resolution | None:
    """JFIF's density takes precedence over EXIF's, unless it has no unit."""
    jfif = None
    for payload in jfif_payloads[:1]:
        _, unit, x, y = JFIF_FIELDS.unpack_from(payload.ljust(JFIF_FIELDS.size, b"\0"))
        if x and y and unit < len(JFIF_UNITS) and (unit or x != y):
            jfif = Resolution(Fraction(x), Fraction(y), JFIF_UNITS[unit])
    if jfif and jfif.unit != UNIT_NONE:
        return jfif
    return exif.get_resolution(exif.parse_exif(exif_data).root) or jfif


def serialize_metadata(metadata: Metadata) -> bytes:
    """Return the segments that hold `metadata`, whose color description is its ICC profile."""
    segments = _iter_payloads(metadata)
    return b"".join(serialize_segment(marker, prefix + data) for (marker, prefix), data in segments)


def _iter_payloads(metadata: Metadata) -> Iterator[tuple[tuple[int, bytes], bytes]]:
    yield JFIF, JFIF_FIELDS.pack(b"\1\1", *_get_density(metadata))
    for part in _split_payload(metadata.exif, EXIF):
        yield EXIF, part
    if metadata.xmp:
        standard, extension = xmp.split_extension(metadata.xmp, MAX_STANDARD_XMP_BYTES)
        yield XMP, standard
        guid, offset = xmp.compute_guid(extension), 0
        for part in _split_payload(extension, XMP_EXTENSION, EXTENSION_HEADER.size):
            yield XMP_EXTENSION, EXTENSION_HEADER.pack(guid, len(extension), offset) + part
            offset += len(part)
    parts = _split_payload(metadata.icc_profile, ICC, 2)
    if len(parts) > MAX_ICC_PARTS:
        raise LimitExceededError(f"the ICC profile needs more than {MAX_ICC_PARTS} JPEG segments")
    for ordinal, part in enumerate(parts, 1):
        yield ICC, bytes([ordinal, len(parts)]) + part
    for part in _split_payload(photoshop.join_resources(metadata), PHOTOSHOP):
        yield PHOTOSHOP, part
    for segment in metadata.jpeg_segments:
        # A bitstream is untrusted input, and must not add segments that change the decoding.
        if segment and segment[0] >> 4 == APP0 >> 4:
            yield (segment[0], b""), segment[1:]
    for comment in metadata.comments:
        for part in _split_payload(comment, COMMENT):
            yield COMMENT, part


def _split_payload(
    data: bytes | None, kind: tuple[int, bytes], header_bytes: int = 0
) -> list[bytes]:
    size, data = MAX_PAYLOAD_BYTES - len(kind[1]) - header_bytes, data or b""
    return [data[start : start + size] for start in range(0, len(data), size)]


def _get_density(metadata: Metadata) -> tuple[int, int, int]:
    """Return JFIF's unit and densities. Without DPI they give the pixel aspect ratio."""
    resolution = metadata.get_resolution()
    if resolution is None:
        return 0, 1, 1
    if metadata.dpi:
        is_metric = resolution.unit == UNIT_CENTIMETER and resolution.terms[1::2] == (1, 1)
        x, y = map(round, resolution.terms[::2] if is_metric else metadata.dpi)
        if 0 < x <= MAX_DENSITY and 0 < y <= MAX_DENSITY:
            return 2 if is_metric else 1, x, y
    ratio = (resolution.x / resolution.y).limit_denominator(255)
    return 0, min(max(ratio.numerator, 1), MAX_DENSITY), ratio.denominator
