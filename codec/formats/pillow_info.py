"""Metadata as the entries of a Pillow image's `info`, which are also the arguments of `save`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from PIL import Image

from rdcodec.formats import photoshop, png_text, xmp
from rdcodec.formats.exif import EXIF_PREFIX
from rdcodec.image.color import convert_nclx_to_cicp, get_icc_profile
from rdcodec.image.metadata import PNG_FRACTION_SCALE, Metadata, parse_dpi
from rdcodec.image.raster import RasterImage

# The `Metadata` fields, by the keys under which rdcodec adds them to `info`, with their lengths.
HDR_FIELDS = {"cicp": 4, "mastering_display": 24, "content_light_level": 8}
# The keys that have a meaning to Pillow or rdcodec. Any other string entry is PNG text.
RESERVED_KEYS = {
    *("icc_profile", "exif", "xmp", "dpi", "gamma", "chromaticity", "srgb", "comment", "photoshop"),
    *("aspect", "background", "bbox", "blend", "compression", "default_image", "disposal"),
    *("duration", "interlace", "loop", "progression", "progressive", "resolution", "transparency"),
    *("bit_depth", "chroma", "primary", "timestamp", "version", *HDR_FIELDS),
}


def parse_info(info: Mapping[Any, Any]) -> Metadata:
    """Return the metadata in `info`."""
    exif, packet = info.get("exif"), _to_bytes(info.get("xmp"))
    exif = exif.tobytes() if isinstance(exif, Image.Exif) else _to_bytes(exif)
    gamma, chromaticities = info.get("gamma"), info.get("chromaticity", ())
    comment = _to_bytes(info.get("comment"))
    metadata = Metadata(
        icc_profile=_to_bytes(info.get("icc_profile")) or None,
        exif=exif.removeprefix(EXIF_PREFIX) or None,
        xmp=xmp.merge_extension(packet, b"") or None,  # Pillow does not read the extension.
        dpi=parse_dpi(info.get("dpi")),
        gamma=_pack_png_fractions([gamma]) if isinstance(gamma, float) else None,
        chromaticities=_pack_png_fractions(chromaticities) if len(chromaticities) == 8 else None,
        srgb=bytes([info["srgb"]]) if info.get("srgb") in range(4) else None,
        cicp=_parse_nclx_profile(info),
        comments=(comment,) if comment else (),
    )
    hdr = {key: info[key] for key, size in HDR_FIELDS.items() if len(info.get(key) or b"") == size}
    blocks = info["photoshop"].items() if isinstance(info.get("photoshop"), dict) else ()
    resources = [photoshop.Resource(key, data) for key, data in blocks if isinstance(data, bytes)]
    metadata = replace(metadata, **hdr)
    metadata = photoshop.add_resources(metadata, photoshop.serialize_resources(resources))
    # Pillow also has the XMP packet under its PNG keyword, where a deleted one would remain.
    entries = [
        png_text.build_entry(key, _to_bytes(value))
        for key, value in info.items()
        if isinstance(key, str) and isinstance(value, str)
        if key and key not in RESERVED_KEYS and key != png_text.XMP_KEYWORD
    ]
    return png_text.add_entries(metadata, entries)


def _parse_nclx_profile(info: Mapping[Any, Any]) -> bytes | None:
    """Return the cICP payload for the code points that pillow-heif puts into `info`."""
    if not isinstance(nclx := info.get("nclx_profile"), dict):
        return None
    primaries, transfer = nclx.get("color_primaries", 2), nclx.get("transfer_characteristics", 2)
    return convert_nclx_to_cicp(primaries, transfer, bool(info.get("icc_profile")))


def _to_bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")
    return bytes(value) if isinstance(value, bytes | bytearray | memoryview) else b""


def _pack_png_fractions(values: list[float]) -> bytes:
    return b"".join(round(value * PNG_FRACTION_SCALE).to_bytes(4) for value in values)


def build_info(image: RasterImage) -> dict[str, Any]:
    """Return the metadata of `image` that Pillow's `save` accepts, with color as an ICC profile."""
    metadata = image.metadata
    info = {
        "icc_profile": get_icc_profile(image),
        "exif": metadata.exif and EXIF_PREFIX + metadata.exif,
        "xmp": metadata.xmp,
        "dpi": metadata.dpi,
        "comment": b"\n".join(metadata.comments),
    }
    return {key: value for key, value in info.items() if value}


def build_extra_info(metadata: Metadata) -> dict[str, Any]:
    """Return the entries that `parse_info` reads and `build_info` omits: text, IPTC and HDR."""
    info: dict[str, Any] = {
        keyword: png_text.get_text(entry).decode(errors="replace")
        for entry in metadata.png_text
        if (keyword := png_text.get_keyword(entry)) not in RESERVED_KEYS
    }
    resources = photoshop.iter_resources(photoshop.join_resources(metadata))
    info["photoshop"] = {item.identifier: item.data for item in resources}
    info |= {name: getattr(metadata, name) for name in HDR_FIELDS if name != "cicp"}
    return {key: value for key, value in info.items() if value}
