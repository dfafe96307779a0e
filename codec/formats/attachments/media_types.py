"""Identifying an attachment's format and kind."""

from rdcodec.formats.detection import SIGNATURE_BYTES, detect_format
from rdcodec.image.attachments import AttachmentKind, MediaType

MEDIA_TYPES_BY_FORMAT = {
    "JPEG": MediaType.JPEG,
    "PNG": MediaType.PNG,
    "AVIF": MediaType.AVIF,
    "HEIF": MediaType.HEIC,
}
VIDEO_TYPES = (MediaType.MP4, MediaType.QUICKTIME)
HEVC_DEPTH_URN = "urn:mpeg:hevc:2015:auxid:2"


def detect_media_type(data: bytes, start: int = 0) -> MediaType:
    """Return the media type of the file at `data[start:]`."""
    prefix = data[start : start + SIGNATURE_BYTES]
    if media_type := MEDIA_TYPES_BY_FORMAT.get(detect_format(prefix) or ""):
        return media_type
    if prefix[4:8] == b"ftyp":
        return MediaType.QUICKTIME if prefix[8:12] == b"qt  " else MediaType.MP4
    return MediaType.BINARY


def classify_image(label: str) -> AttachmentKind:
    """Return the kind of an image whose auxiliary type URN or directory semantic is `label`."""
    label = label.lower()
    if "gainmap" in label:
        return AttachmentKind.GAIN_MAP
    is_depth = "depth" in label or "disparity" in label or label == HEVC_DEPTH_URN
    return AttachmentKind.DEPTH_MAP if is_depth else AttachmentKind.AUXILIARY_IMAGE
