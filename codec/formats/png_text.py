"""PNG text entries. An entry is the type and payload of an uncompressed tEXt or iTXt chunk."""

from contextlib import suppress
from dataclasses import replace

from rdcodec.formats import photoshop
from rdcodec.formats.exif import EXIF_PREFIX
from rdcodec.image.metadata import Metadata

XMP_KEYWORD = "XML:com.adobe.xmp"
COMMENT_KEYWORD = "Comment"
EXIF_COPY_PREFIX = "exif:"  # ImageMagick repeats EXIF fields under such keywords.
# ImageMagick, GIMP and ExifTool store metadata blocks as hexadecimal text under this prefix.
RAW_PROFILE_PREFIX = "Raw profile type "
FIELDS_BY_RAW_PROFILE = {
    **dict.fromkeys(("exif", "app1"), "exif"),
    **dict.fromkeys(("icc", "icm"), "icc_profile"),
    **dict.fromkeys(("iptc", "8bim"), "iptc"),
    "xmp": "xmp",
}


def build_entry(keyword: str, text: bytes) -> bytes:
    """Return the entry for `text`, which is UTF-8 if it is valid as such, and else Latin-1."""
    name = keyword.encode("latin-1", "replace")
    with suppress(UnicodeDecodeError):
        if not text.decode().isascii():
            return b"iTXt" + name + bytes(5) + text
    return b"tEXt" + name + b"\0" + text


def build_raw_profile(profile_type: str, data: bytes) -> bytes:
    """Return the entry that holds the metadata block `data` as hexadecimal text."""
    digits = data.hex("\n", -36)
    text = f"\n{profile_type}\n{len(data):8d}\n{digits}\n"
    return build_entry(RAW_PROFILE_PREFIX + profile_type, text.encode())


def get_keyword(entry: bytes) -> str:
    """Return the keyword of `entry`."""
    return entry[4:84].partition(b"\0")[0].decode("latin-1")


def get_text(entry: bytes) -> bytes:
    """Return the text of `entry` as UTF-8."""
    content = entry[4:].partition(b"\0")[2]
    if entry.startswith(b"iTXt"):  # After two flags, a language tag and a translated keyword.
        return content[2:].split(b"\0", 2)[-1]
    return content.decode("latin-1").encode()


def add_entries(metadata: Metadata, entries: list[bytes]) -> Metadata:
    """Return `metadata` with `entries`. XMP and raw profiles fill the fields that are unset."""
    retained = []
    for entry in entries:
        name, data = _parse_block(entry)
        if name is None:
            retained.append(entry)
        elif name == "iptc" and data.startswith(photoshop.SIGNATURE):
            metadata = photoshop.add_resources(metadata, data)
        elif data and not getattr(metadata, name):
            metadata = replace(metadata, **{name: data})  # type: ignore[arg-type]
    return replace(metadata, png_text=(*metadata.png_text, *retained))


def _parse_block(entry: bytes) -> tuple[str | None, bytes]:
    """Return the `Metadata` field and the value that `entry` holds, or None for plain text."""
    keyword = get_keyword(entry)
    if keyword == XMP_KEYWORD:
        return "xmp", get_text(entry) if entry.startswith(b"iTXt") else entry[5 + len(keyword) :]
    name = FIELDS_BY_RAW_PROFILE.get(keyword.removeprefix(RAW_PROFILE_PREFIX).lower())
    if name and keyword.startswith(RAW_PROFILE_PREFIX):
        with suppress(ValueError):
            digits = b"".join(get_text(entry).split(b"\n", 3)[-1].split())
            return name, bytes.fromhex(digits.decode()).removeprefix(EXIF_PREFIX)
    return None, b""


def remove_exif_copies(metadata: Metadata) -> Metadata:
    """Return `metadata` without the entries that repeat EXIF fields, after those have changed."""
    entries = (x for x in metadata.png_text if not get_keyword(x).startswith(EXIF_COPY_PREFIX))
    return replace(metadata, png_text=tuple(entries))
