"""The payloads of attachment chunks."""

from collections.abc import Sequence
from functools import lru_cache

from rdcodec.bitstream.primitives import deflate, get_by_number, inflate
from rdcodec.errors import LimitExceededError, build_corruption_error
from rdcodec.image.attachments import Attachment, AttachmentKind, MediaType

MAX_ATTACHMENT_COUNT = 64
MAX_ATTACHMENT_BYTES = 256 << 20  # Of all attachments together.
KINDS_BY_NUMBER = (
    AttachmentKind.GAIN_MAP,
    AttachmentKind.DEPTH_MAP,
    AttachmentKind.VIDEO,
    AttachmentKind.AUXILIARY_IMAGE,
    AttachmentKind.TRAILER,
)
MEDIA_TYPES_BY_NUMBER = (
    MediaType.BINARY,
    MediaType.JPEG,
    MediaType.PNG,
    MediaType.AVIF,
    MediaType.HEIC,
    MediaType.MP4,
    MediaType.QUICKTIME,
)

# Rate control serializes the same attachments in every iteration.
_deflate_cached = lru_cache(maxsize=4)(deflate)


def check_attachment_limits(count: int, total_bytes: int) -> None:
    """Raise `LimitExceededError` if `count` attachments of `total_bytes` cannot be stored."""
    if count > MAX_ATTACHMENT_COUNT:
        raise LimitExceededError(f"{count} attachments exceed the limit of {MAX_ATTACHMENT_COUNT}")
    if total_bytes > MAX_ATTACHMENT_BYTES:
        raise LimitExceededError(
            f"attachments of {total_bytes} bytes exceed the limit of "
            f"{MAX_ATTACHMENT_BYTES >> 20} MiB"
        )


def serialize_description(kind: AttachmentKind, media_type: MediaType) -> bytes:
    """Return the 2 bytes that identify an attachment's `kind` and `media_type`."""
    return bytes([KINDS_BY_NUMBER.index(kind), MEDIA_TYPES_BY_NUMBER.index(media_type)])


def parse_description(data: bytes) -> tuple[AttachmentKind, MediaType]:
    """Return the kind and the media type in the first 2 bytes of `data`."""
    if len(data) < 2:
        raise build_corruption_error("an attachment has no kind or no media type")
    return (
        get_by_number(KINDS_BY_NUMBER, data[0], "attachment kind"),
        get_by_number(MEDIA_TYPES_BY_NUMBER, data[1], "attachment media type"),
    )


def serialize_attachments(attachments: Sequence[Attachment]) -> list[bytes]:
    """Return one chunk payload for each of `attachments`. Only `BINARY` data is deflated."""
    check_attachment_limits(len(attachments), sum(len(item.data) for item in attachments))
    return [
        serialize_description(item.kind, item.media_type)
        + bytes([item.orientation])
        + (_deflate_cached(item.data) if item.media_type is MediaType.BINARY else item.data)
        for item in attachments
    ]


def parse_attachments(payloads: Sequence[bytes]) -> tuple[Attachment, ...]:
    """Return the attachments in the chunk `payloads`."""
    attachments, total_bytes = [], 0
    for payload in payloads:
        kind, media_type = parse_description(payload)
        orientation, data = int.from_bytes(payload[2:3]), payload[3:]
        if not 1 <= orientation <= 8:
            raise build_corruption_error(
                f"attachment orientation must be 1 to 8, got {orientation}"
            )
        if media_type is MediaType.BINARY:
            data = inflate(data, MAX_ATTACHMENT_BYTES - total_bytes)
        total_bytes += len(data)
        check_attachment_limits(len(payloads), total_bytes)
        attachments.append(Attachment(kind, media_type, data, orientation))
    return tuple(attachments)
