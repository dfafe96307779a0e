"""Converting ISO 21496-1 gain map metadata to the XMP properties that Ultra HDR readers need."""

from rdcodec.errors import CorruptDataError, UnsupportedInputError
from rdcodec.formats.attachments.declarations import HDRGM, PropertyName
from rdcodec.formats.isobmff.boxes import FieldReader

FLAG_MULTICHANNEL, FLAG_BASE_COLOR_SPACE = 0x80, 0x40
FLAGS_OFFSET = 4


def uses_base_color_space(iso_metadata: bytes) -> bool:
    """Return whether the gains apply in the primary image's color space, and not in their own."""
    return bool(int.from_bytes(iso_metadata[FLAGS_OFFSET:][:1]) & FLAG_BASE_COLOR_SPACE)


def convert_to_properties(iso_metadata: bytes) -> dict[PropertyName, str | list[str]]:
    """Return the `hdrgm` properties that are equivalent to `iso_metadata`."""
    reader = FieldReader(b"tmap", iso_metadata)
    if min_version := reader.read_integer(2):
        raise UnsupportedInputError(f"unsupported gain map metadata version {min_version}")
    reader.read_integer(2)  # The writer's version.
    channel_count = 3 if reader.read_integer(1) & FLAG_MULTICHANNEL else 1

    def read_fraction(signed: bool) -> float:
        numerator, denominator = reader.read_integer(4, signed), reader.read_integer(4)
        if not denominator:
            raise CorruptDataError("the gain map's metadata has a denominator of 0")
        return numerator / denominator

    headrooms = read_fraction(False), read_fraction(False)
    is_base_hdr = headrooms[0] > headrooms[1]
    offset_names = ("OffsetHDR", "OffsetSDR") if is_base_hdr else ("OffsetSDR", "OffsetHDR")
    names = ("GainMapMin", "GainMapMax", "Gamma", *offset_names)
    channels = [
        [f"{read_fraction(name != 'Gamma'):.7f}" for name in names] for _ in range(channel_count)
    ]
    values: dict[str, str | list[str]] = {"Version": "1.0"}
    for name, texts in zip(names, zip(*channels, strict=True), strict=True):
        values[name] = list(texts) if len(set(texts)) > 1 else texts[0]
    values["HDRCapacityMin"], values["HDRCapacityMax"] = (f"{h:.7f}" for h in sorted(headrooms))
    values["BaseRenditionIsHDR"] = str(is_base_hdr)
    return {(HDRGM, name): value for name, value in values.items()}
