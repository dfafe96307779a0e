"""Writing an image so that its metadata declares exactly the attachments that the file has."""

import io
import warnings
from dataclasses import replace
from typing import IO

from rdcodec.errors import CodecError, CodecWarning
from rdcodec.formats.attachments import heif_embedding, jpeg_embedding
from rdcodec.formats.attachments.conversion import convert_for_jpeg
from rdcodec.formats.attachments.declarations import remove_declarations
from rdcodec.image.attachments import Attachment, AttachmentKind, MediaType
from rdcodec.image.raster import RasterImage


def write_with_attachments(
    image: RasterImage,
    file: IO[bytes],
    quality: int,
    format_name: str,
    write_image: heif_embedding.ImageWriter,
) -> None:
    """Write `image` with `write_image`, and embed the attachments that `format_name` can hold."""
    attachments, metadata = image.metadata.attachments, image.metadata
    plain = replace(image, metadata=replace(metadata, xmp=remove_declarations(metadata.xmp)))
    supported = [item for item in attachments if _is_supported(item, attachments, format_name)]
    if dropped := [item for item in attachments if item not in supported]:
        _warn_dropped(format_name, dropped)
    if not supported:
        write_image(plain, file, quality)
        return
    buffer = io.BytesIO()
    write_image(plain, buffer, quality)
    data = buffer.getvalue()
    if format_name == "JPEG":
        converted = [c for item in supported if (c := _try_conversion(item, image))]
        file.write(jpeg_embedding.embed_attachments(data, converted, metadata.xmp))
    else:
        file.write(heif_embedding.embed_attachments(data, image, supported, write_image))


def _is_supported(item: Attachment, attachments: tuple[Attachment, ...], format_name: str) -> bool:
    if (item.kind, item.media_type) == (AttachmentKind.GAIN_MAP, MediaType.BINARY):
        return False  # JPEG XL's bundle.
    is_heif = format_name in ("AVIF", "HEIC")
    return format_name == "JPEG" or (is_heif and heif_embedding.is_supported(item, attachments))


def _try_conversion(attachment: Attachment, image: RasterImage) -> Attachment | None:
    try:
        return convert_for_jpeg(attachment, image)
    except CodecError as error:  # An unreadable map must not make the image itself unavailable.
        _warn_dropped("JPEG", [attachment], f" ({error})")
        return None


def _warn_dropped(format_name: str, attachments: list[Attachment], cause: str = "") -> None:
    kinds = dict.fromkeys(item.kind.value.replace("_", " ") for item in attachments)
    message = f"the {format_name} file is written without the image's {', '.join(kinds)}{cause}"
    warnings.warn(message, CodecWarning, stacklevel=2)
