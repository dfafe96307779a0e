"""The auxiliary images and the video of a HEIC or AVIF file.

An auxiliary image becomes a file of its own in the same format, with its coded data unchanged.
"""

from dataclasses import replace

from rdcodec.bitstream.attachment_chunks import check_attachment_limits
from rdcodec.formats.attachments import samsung
from rdcodec.formats.attachments.declarations import extract_gain_map_properties
from rdcodec.formats.attachments.media_types import VIDEO_TYPES, classify_image, detect_media_type
from rdcodec.formats.isobmff.boxes import BOX_HEADER_BYTES, iter_boxes
from rdcodec.formats.isobmff.item_writer import serialize_items
from rdcodec.formats.isobmff.items import XMP_CONTENT_TYPE, Item, ItemTable, parse_items
from rdcodec.image.attachments import Attachment, AttachmentKind, MediaType

ALPHA_URNS = (
    "urn:mpeg:mpegB:cicp:systems:auxiliary:alpha",
    "urn:mpeg:hevc:2015:auxid:1",
    "urn:mpeg:avc:2015:auxid:1",
)
BRANDS = {MediaType.AVIF: (b"avif", b"mif1", b"miaf"), MediaType.HEIC: (b"heic", b"mif1", b"miaf")}
ITEM_MEDIA_TYPES = tuple(BRANDS)
# In a gain map's own file, an item of this type has the content and the properties of the source's
# `tmap` item, which cannot be copied as it is because it refers to the primary image.
TONE_MAP_CONTENT_TYPE = b"application/x-iso-21496-1"
VIDEO_BOX = b"mpvd"


def get_auxiliary_type(item: Item) -> str:
    """Return the URN that says what the auxiliary image `item` is, or an empty string."""
    return (item.get_property(b"auxC") or b"")[4:].partition(b"\0")[0].decode("latin-1")


def find_tone_map_id(table: ItemTable) -> int | None:
    """Return the ID of the item with the ISO 21496-1 metadata in a gain map's own file."""
    items = table.items.items()
    return next((key for key, item in items if item.content_type == TONE_MAP_CONTENT_TYPE), None)


def index_tone_maps(table: ItemTable) -> dict[int, Item]:
    """Return the `tmap` items that are derived from the primary image, by their gain map's ID."""
    return {
        item.references[b"dimg"][1]: item
        for _, item in table.iter_referrers(b"dimg", table.primary_id)
        if item.item_type == b"tmap" and len(item.references[b"dimg"]) == 2
    }


def extract_attachments(
    data: bytes, table: ItemTable, media_type: MediaType
) -> tuple[Attachment, ...]:
    """Return the attachments of the primary image in `data`, whose items are `table`."""
    tone_maps = index_tone_maps(table)
    kinds = {
        item_id: classify_image(get_auxiliary_type(item))
        for item_id, item in table.iter_referrers(b"auxl", table.primary_id)
        if get_auxiliary_type(item) not in ALPHA_URNS
    } | dict.fromkeys(tone_maps, AttachmentKind.GAIN_MAP)
    kinds.pop(table.primary_id, None)
    attachments: list[Attachment] = []
    for item_id, kind in kinds.items():
        check_attachment_limits(len(kinds), sum(len(item.data) for item in attachments))
        own_table = ItemTable({}, 0, list(BRANDS[media_type]))
        own_table.primary_id = copy_image(table, item_id, own_table)
        own_table.primary.is_hidden = False
        if tone_map := tone_maps.get(item_id):
            references = {b"cdsc": [own_table.primary_id]}
            own_table.add_item(
                Item(
                    b"mime",
                    TONE_MAP_CONTENT_TYPE,
                    True,
                    tone_map.extents,
                    tone_map.properties,
                    references,
                )
            )
        content = serialize_items(own_table)
        attachments.append(Attachment(kind, media_type, content))
    return (*attachments, *_extract_video(data))


def copy_image(source: ItemTable, item_id: int, target: ItemTable) -> int:
    """Copy an image of `source` with its tiles and its XMP to `target`. Return its new ID."""
    first_id = max(target.items, default=0) + 1
    new_ids = {
        old_id: new_id for new_id, old_id in enumerate(source.list_inputs(item_id), first_id)
    }
    for old_id, new_id in new_ids.items():
        item = source.items[old_id]
        inputs = [new_ids[input_id] for input_id in item.references.get(b"dimg", ())]
        target.items[new_id] = replace(item, references={b"dimg": inputs})
    if xmp := source.find_xmp(item_id):
        target.add_xmp(first_id, xmp)
    return first_id


def strip_item_file(gain_map: Attachment) -> bytes:
    """Return the file of a HEIC or AVIF `gain_map`, without descriptive metadata."""
    table = parse_items(gain_map.data)
    for item_id, item in list(table.items.items()):
        is_xmp = item.content_type == XMP_CONTENT_TYPE
        if is_xmp and (xmp := extract_gain_map_properties(item.read_data())):
            item.extents = [memoryview(xmp)]
        elif is_xmp or item.item_type == b"Exif":
            del table.items[item_id]
    return serialize_items(table)


def _extract_video(data: bytes) -> list[Attachment]:
    """Return the video, and the content of Samsung's trailer, which may be in the video's box."""
    trailer = samsung.parse_trailer(data)
    attachments = samsung.split_trailer(trailer) if trailer else []
    for box in iter_boxes(data):
        if box.box_type == b"ftyp" and box.start and not trailer:  # An appended video file.
            video = data[box.start :]
            return [Attachment(AttachmentKind.VIDEO, detect_media_type(video), video)]
        if box.box_type == VIDEO_BOX:
            start, end = box.end - len(box.payload), box.end
            if trailer and start <= trailer.start < end:
                end = trailer.start - BOX_HEADER_BYTES  # The trailer is in an `sefd` box.
            video = data[start:end]
            media_type = detect_media_type(video)
            media_type = media_type if media_type in VIDEO_TYPES else MediaType.MP4
            return [Attachment(AttachmentKind.VIDEO, media_type, video), *attachments]
    return attachments
