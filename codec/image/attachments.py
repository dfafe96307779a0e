"""Auxiliary images and video that a photograph's file carries beside its primary image."""

from dataclasses import dataclass, replace
from enum import Enum


class AttachmentKind(Enum):
    """What an attachment is for. The values are public: `info` and file names show them."""

    GAIN_MAP = "gain_map"
    DEPTH_MAP = "depth_map"
    VIDEO = "video"
    AUXILIARY_IMAGE = "auxiliary_image"  # For example a segmentation matte or an unedited original.
    TRAILER = "trailer"  # Vendor data after the image.


class MediaType(Enum):
    """The file format of an attachment."""

    BINARY = "application/octet-stream"
    JPEG = "image/jpeg"
    PNG = "image/png"
    AVIF = "image/avif"
    HEIC = "image/heic"
    MP4 = "video/mp4"
    QUICKTIME = "video/quicktime"


SUFFIXES = {
    MediaType.BINARY: ".bin",
    MediaType.JPEG: ".jpg",
    MediaType.PNG: ".png",
    MediaType.AVIF: ".avif",
    MediaType.HEIC: ".heic",
    MediaType.MP4: ".mp4",
    MediaType.QUICKTIME: ".mov",
}


@dataclass(frozen=True)
class Attachment:
    """A self-contained file that belongs to an image."""

    kind: AttachmentKind
    media_type: MediaType
    data: bytes
    orientation: int = 1  # The EXIF orientation that aligns it with the oriented primary image.
    # After a crop or a downscale, the part that the primary image still covers: (left, top, right,
    # bottom) as fractions of the oriented size. A bitstream does not store it.
    window: tuple[float, float, float, float] | None = None


def select_gain_maps(
    attachments: tuple[Attachment, ...], window: tuple[float, float, float, float] | None = None
) -> tuple[Attachment, ...]:
    """Return the attachments that affect the image's appearance, restricted to `window`."""
    gain_maps = (item for item in attachments if item.kind is AttachmentKind.GAIN_MAP)
    return tuple(replace(item, window=window) for item in gain_maps)


def get_file_names(descriptions: list[tuple[AttachmentKind, MediaType]]) -> list[str]:
    """Return a unique file name for each attachment: `video.mp4`, `video_2.mp4` and so on.

    No character of a name comes from an input file.
    """
    kinds = [kind for kind, _ in descriptions]
    ordinals = [kinds[: index + 1].count(kind) for index, kind in enumerate(kinds)]
    return [
        kind.value + (f"_{ordinal}" if ordinal > 1 else "") + SUFFIXES[media_type]
        for (kind, media_type), ordinal in zip(descriptions, ordinals, strict=True)
    ]
