"""The items of a HEIF or AVIF file (ISO/IEC 23008-12), parsed from its `meta` box."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rdcodec.errors import (
    CorruptDataError,
    LimitExceededError,
    TruncatedDataError,
    UnsupportedInputError,
)
from rdcodec.formats.isobmff.boxes import FieldReader, index_boxes, iter_boxes

MAX_EXTENT_COUNT = 1 << 17  # Of all items together.
# Items may share bytes, so a small file could otherwise declare a huge total length.
MAX_DECLARED_TO_FILE_RATIO = 64
MAX_FILE_TYPE_BYTES = 256
XMP_CONTENT_TYPE = b"application/rdf+xml"


@dataclass(frozen=True)
class Property:
    """A box that describes an item."""

    box_type: bytes
    payload: bytes
    is_essential: bool = False


@dataclass
class Item:
    """A coded image, a derived image such as a grid, or metadata."""

    item_type: bytes
    content_type: bytes = b""  # Of a `mime` item.
    is_hidden: bool = False
    extents: list[memoryview] = field(default_factory=list)
    properties: list[Property] = field(default_factory=list)
    references: dict[bytes, list[int]] = field(default_factory=dict)  # Item IDs by reference type.

    def read_data(self) -> bytes:
        """Return the item's content."""
        return b"".join(self.extents)

    def get_property(self, box_type: bytes, prefix: bytes = b"") -> bytes | None:
        """Return what follows `prefix` in the first `box_type` property that starts with it."""
        for item_property in self.properties:
            if item_property.box_type == box_type and item_property.payload.startswith(prefix):
                return item_property.payload[len(prefix) :]
        return None


@dataclass
class ItemTable:
    """All items of a file."""

    items: dict[int, Item]  # By item ID.
    primary_id: int
    brands: list[bytes]  # The first is the major brand.

    @property
    def primary(self) -> Item:
        """The item that a viewer displays."""
        return self.items[self.primary_id]

    def iter_referrers(self, reference_type: bytes, item_id: int) -> Iterator[tuple[int, Item]]:
        """Yield the ID and the item of each item with a `reference_type` reference to `item_id`."""
        for referrer_id, item in self.items.items():
            if item_id in item.references.get(reference_type, ()):
                yield referrer_id, item

    def list_inputs(self, item_id: int) -> list[int]:
        """Return `item_id`, then the IDs of all items that it is derived from, breadth first."""
        input_ids, visited = [item_id], {item_id}
        for current_id in input_ids:
            for input_id in self.items[current_id].references.get(b"dimg", ()):
                if input_id not in visited:
                    visited.add(input_id)
                    input_ids.append(input_id)
        return input_ids

    def find_property(self, item_id: int, box_type: bytes, prefix: bytes = b"") -> bytes | None:
        """Return `get_property` of the item, or else of its first input (a grid's tile) with it."""
        inputs = (self.items[input_id] for input_id in self.list_inputs(item_id))
        payloads = (item.get_property(box_type, prefix) for item in inputs)
        return next((payload for payload in payloads if payload is not None), None)

    def find_xmp(self, item_id: int) -> bytes | None:
        """Return the XMP packet that describes the item."""
        items = (item for _, item in self.iter_referrers(b"cdsc", item_id))
        return next((i.read_data() for i in items if i.content_type == XMP_CONTENT_TYPE), None)

    def find_exif(self, item_id: int) -> bytes | None:
        """Return the TIFF structure of the EXIF block that describes the item."""
        for _, item in self.iter_referrers(b"cdsc", item_id):
            if item.item_type == b"Exif":
                return parse_exif_block(item.read_data())
        return None

    def add_item(self, item: Item) -> int:
        """Add `item`, and return its new ID."""
        item_id = max(self.items, default=0) + 1
        self.items[item_id] = item
        return item_id

    def add_xmp(self, item_id: int, xmp: bytes) -> None:
        """Add the packet `xmp` as a description of the item."""
        references = {b"cdsc": [item_id]}
        self.add_item(Item(b"mime", XMP_CONTENT_TYPE, True, [memoryview(xmp)], [], references))


def parse_exif_block(block: bytes) -> bytes | None:
    """Return the TIFF structure in `block`, which starts with that structure's 4-byte offset."""
    return block[4 + int.from_bytes(block[:4]) :].removeprefix(b"Exif\0\0") or None


def parse_items(data: bytes) -> ItemTable:
    """Return the items of the file `data`, whose boxes may be in any order."""
    top_level = index_boxes(data)
    if b"meta" not in top_level:
        if b"moov" in top_level:
            raise UnsupportedInputError("the file is an image sequence without a primary image")
        raise CorruptDataError("the file has no complete 'meta' box")
    boxes = index_boxes(top_level[b"meta"][4:])

    def open_box(box_type: bytes) -> FieldReader:
        return FieldReader(box_type, boxes.get(box_type, b""))

    items = dict(_iter_item_entries(open_box(b"iinf")))
    primary_box = open_box(b"pitm")
    primary_id = primary_box.read_integer(4 if primary_box.read_version_and_flags()[0] else 2)
    if primary_id not in items:
        raise CorruptDataError(f"the primary item {primary_id} does not exist")
    sources = [memoryview(data), boxes.get(b"idat", memoryview(b""))]
    _parse_locations(open_box(b"iloc"), sources, items)
    _parse_properties(boxes.get(b"iprp", memoryview(b"")), items)
    if b"iref" in boxes:
        _parse_references(open_box(b"iref"), items)
    file_type = bytes(top_level.get(b"ftyp", b""))[:MAX_FILE_TYPE_BYTES]
    # The second field is a version.
    brands = [file_type[start : start + 4] for start in (0, *range(8, len(file_type) - 3, 4))]
    return ItemTable(items, primary_id, list(dict.fromkeys(brands)))


def _iter_item_entries(reader: FieldReader) -> Iterator[tuple[int, Item]]:
    reader.read_integer(4 if reader.read_version_and_flags()[0] else 2)  # The entry count.
    for box in iter_boxes(reader.remaining):
        entry = FieldReader(box.box_type, box.payload)
        version, flags = entry.read_version_and_flags()
        if box.box_type == b"infe" and version >= 2:
            item_id = entry.read_integer(2 if version == 2 else 4)
            entry.read_integer(2)  # The protection index.
            item_type = entry.read_bytes(4)
            content_type = bytes(entry.remaining).partition(b"\0")[2].partition(b"\0")[0]
            yield item_id, Item(item_type, content_type, is_hidden=bool(flags & 1))


def _parse_locations(
    reader: FieldReader, sources: list[memoryview], items: dict[int, Item]
) -> None:
    """Set the extents of `items`. `sources` has the bytes for each construction method."""
    version, _ = reader.read_version_and_flags()
    offset_size, length_size = divmod(reader.read_integer(1), 16)
    base_offset_size, index_size = divmod(reader.read_integer(1), 16)
    id_size = 4 if version >= 2 else 2
    total_extents = total_length = 0
    for _ in range(reader.read_integer(id_size)):
        item_id = reader.read_integer(id_size)
        method = reader.read_integer(2 if version else 0) & 0x0F
        is_external = reader.read_integer(2) != 0
        base_offset, extent_count = reader.read_integer(base_offset_size), reader.read_integer(2)
        total_extents += extent_count
        if total_extents > MAX_EXTENT_COUNT:
            raise LimitExceededError(f"the file has more than {MAX_EXTENT_COUNT} item extents")
        for _ in range(extent_count):
            reader.read_integer(index_size if version else 0)
            start = base_offset + reader.read_integer(offset_size)
            length = reader.read_integer(length_size)
            if item_id in items and method < len(sources) and not is_external:
                if start + length > len(sources[method]):
                    raise TruncatedDataError(f"the file is truncated in item {item_id}")
                extent = sources[method][start : start + length if length else None]
                items[item_id].extents.append(extent)
                total_length += len(extent)
    if total_length > MAX_DECLARED_TO_FILE_RATIO * len(sources[0]):
        raise LimitExceededError(
            f"the file's items declare {total_length} bytes, more than "
            f"{MAX_DECLARED_TO_FILE_RATIO} times its size"
        )


def _parse_properties(payload: memoryview, items: dict[int, Item]) -> None:
    container = index_boxes(payload).get(b"ipco", b"")
    properties = [(box.box_type, bytes(box.payload)) for box in iter_boxes(container)]
    for box in iter_boxes(payload):
        if box.box_type != b"ipma":
            continue
        reader = FieldReader(box.box_type, box.payload)
        version, flags = reader.read_version_and_flags()
        index_size = 2 if flags & 1 else 1
        for _ in range(reader.read_integer(4)):
            item_id = reader.read_integer(4 if version else 2)
            for _ in range(reader.read_integer(1)):
                is_essential, index = divmod(reader.read_integer(index_size), 256**index_size // 2)
                if index > len(properties):
                    raise CorruptDataError(f"item {item_id} has the missing property {index}")
                if index and item_id in items:  # Indices start at 1.
                    box_type, content = properties[index - 1]
                    item_property = Property(box_type, content, bool(is_essential))
                    items[item_id].properties.append(item_property)


def _parse_references(reader: FieldReader, items: dict[int, Item]) -> None:
    id_size = 4 if reader.read_version_and_flags()[0] else 2
    for box in iter_boxes(reader.remaining):
        entry = FieldReader(box.box_type, box.payload)
        source_id = entry.read_integer(id_size)
        target_ids = [entry.read_integer(id_size) for _ in range(entry.read_integer(2))]
        if source_id in items:
            targets = items[source_id].references.setdefault(box.box_type, [])
            targets += [target_id for target_id in target_ids if target_id in items]
