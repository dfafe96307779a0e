"""Finding the files that follow the primary image of a JPEG file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, islice, takewhile

from rdcodec.errors import CodecError
from rdcodec.formats import jpeg_metadata
from rdcodec.formats.attachments import declarations, samsung
from rdcodec.formats.attachments.media_types import VIDEO_TYPES, classify_image, detect_media_type
from rdcodec.formats.attachments.mpf import MPF_IDENTIFIER, iter_mpf_entries
from rdcodec.formats.isobmff.boxes import iter_boxes
from rdcodec.formats.jpeg_segments import APP1, APP2, SOS, Segment, iter_segments
from rdcodec.image.attachments import Attachment, AttachmentKind, MediaType

_, XMP_IDENTIFIER = jpeg_metadata.XMP
_, ISO_GAIN_MAP_IDENTIFIER = jpeg_metadata.ISO_GAIN_MAP
# Later files stay inside a trailer attachment, so that the attachment count is within its limit.
MAX_FILE_COUNT = 24
PADDING = b"\x00\xff"


@dataclass(frozen=True)
class AppendedFile:
    """The bytes `data[start:end]` of a JPEG file."""

    start: int
    end: int
    media_type: MediaType
    label: str = ""  # Its semantic in the XMP directory.
    is_preview: bool = False


def list_header_segments(data: bytes) -> list[Segment]:
    """Return the segments of the JPEG `data` that precede its first scan."""
    return list(takewhile(lambda segment: segment.marker != SOS, iter_segments(data)))


def find_payload(segments: list[Segment], marker: int, identifier: bytes) -> bytes | None:
    """Return what follows `identifier` in the first of `segments` that has it and `marker`."""
    matching = (segment for segment in segments if segment.matches(marker, identifier))
    return next((segment.payload.removeprefix(identifier) for segment in matching), None)


def find_image_end(data: bytes, start: int = 0) -> int | None:
    """Return the offset after the JPEG image at `data[start:]`, or None if it is not complete."""
    try:
        return max(segment.end for segment in iter_segments(data, start))
    except CodecError:
        return None


def extract_attachments(data: bytes) -> tuple[Attachment, ...]:
    """Return everything after the primary image of the JPEG `data`, except previews and padding."""
    position = find_image_end(data) or len(data)
    if position == len(data):
        return ()
    trailer = samsung.parse_trailer(data)
    trailer = trailer if trailer and trailer.start >= position else None
    end = trailer.start if trailer else len(data)
    attachments = []
    for file in [*locate_files(data, position, end), AppendedFile(end, end, MediaType.BINARY)]:
        if (gap := data[position : file.start]).strip(PADDING):
            attachments.append(Attachment(AttachmentKind.TRAILER, MediaType.BINARY, gap))
        if content := data[file.start : file.end]:
            attachment = Attachment(_classify_file(file, content), file.media_type, content)
            if not (file.is_preview and attachment.kind is AttachmentKind.AUXILIARY_IMAGE):
                attachments.append(attachment)
        position = file.end
    return (*attachments, *(samsung.split_trailer(trailer) if trailer else ()))


def locate_files(data: bytes, start: int, end: int) -> list[AppendedFile]:
    """Return the disjoint files in `data[start:end]`, which follows the primary image.

    Editors leave stale offsets behind, so a declared file counts only if its signature is there,
    and a file that directly follows another is found without a declaration.
    """
    declared: dict[int, AppendedFile] = {}
    for file in _iter_declared_files(data, start):
        if file.media_type is not MediaType.BINARY and start <= file.start < end:
            declared.setdefault(file.start, file)
    files: list[AppendedFile] = []
    for _ in range(2 * MAX_FILE_COUNT):
        if start >= end or len(files) == MAX_FILE_COUNT:
            break
        file = declared.get(start) or AppendedFile(start, start, detect_media_type(data, start))
        file = replace(file, end=min(end, _find_file_end(data, file)))
        if file.end > start:
            files.append(file)
            start = file.end
        else:
            start = min((offset for offset in declared if offset > start), default=end)
    return files


def _iter_declared_files(data: bytes, primary_end: int) -> Iterator[AppendedFile]:
    def describe_file(start: int, length: int, label: str = "") -> AppendedFile:
        return AppendedFile(start, start + length, detect_media_type(data, start), label)

    segments = list_header_segments(data)
    declared = declarations.parse_declarations(find_payload(segments, APP1, XMP_IDENTIFIER))
    for directory in declared.directories:
        sizes = [item.length + item.padding for item in directory]
        # Writers agree on the distance from the end of the file more often than on the padding.
        for first_offset in (len(data) - sum(sizes), primary_end):
            offsets = accumulate(sizes, initial=first_offset)
            for item, offset in zip(directory[:MAX_FILE_COUNT], offsets, strict=False):
                if item.length:
                    yield describe_file(offset, item.length, item.semantic)
    video_offset = declared.properties.get((declarations.CAMERA, "MicroVideoOffset"), "")
    if length := declarations.parse_length(video_offset):
        yield describe_file(len(data) - length, length)
    for segment in [s for s in segments if s.matches(APP2, MPF_IDENTIFIER)][:1]:
        for entry in islice(iter_mpf_entries(segment), MAX_FILE_COUNT):
            yield replace(describe_file(entry.start, entry.length), is_preview=entry.is_preview)


def _find_file_end(data: bytes, file: AppendedFile) -> int:
    if file.media_type is MediaType.JPEG:
        return find_image_end(data, file.start) or file.start
    if file.media_type in VIDEO_TYPES and file.end == file.start:
        return file.start + max(
            (b.end for b in iter_boxes(memoryview(data)[file.start :])), default=0
        )
    return file.end


def _classify_file(file: AppendedFile, content: bytes) -> AttachmentKind:
    if file.media_type in VIDEO_TYPES:
        return AttachmentKind.VIDEO
    label = file.label
    if file.media_type is MediaType.JPEG and find_image_end(content):
        segments = list_header_segments(content)
        own = declarations.parse_declarations(find_payload(segments, APP1, XMP_IDENTIFIER))
        has_iso_metadata = find_payload(segments, APP2, ISO_GAIN_MAP_IDENTIFIER) is not None
        if has_iso_metadata or (declarations.HDRGM, "Version") in own.properties:
            return AttachmentKind.GAIN_MAP
        label = own.properties.get((declarations.APPLE_PIXEL_DATA, "AuxiliaryImageType"), label)
    return classify_image(label)
