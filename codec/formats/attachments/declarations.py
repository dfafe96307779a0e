"""The XMP properties that declare a gain map, a motion video or other appended files.

They hold lengths that are valid for one file only. So every output loses them, and the writers
that embed attachments add new ones. Phones disagree on their prefixes and nest them, so this module
uses a namespace-aware parser, and not the byte edits of `rdcodec.formats.xmp`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.parsers.expat import ExpatError

from rdcodec.formats.xmp import EMPTY_PACKET

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
HDRGM = "http://ns.adobe.com/hdr-gain-map/1.0/"
CAMERA = "http://ns.google.com/photos/1.0/camera/"
CONTAINER = "http://ns.google.com/photos/1.0/container/"
ITEM = CONTAINER + "item/"
DYNAMIC_DEPTH = "http://ns.google.com/photos/dd/1.0/"
APPLE_GAIN_MAP = "http://ns.apple.com/HDRGainMap/1.0/"
APPLE_PIXEL_DATA = "http://ns.apple.com/pixeldatainfo/1.0/"
OPLUS_CAMERA = "http://ns.oplus.com/photos/1.0/camera/"
PREFIXES = {
    HDRGM: "hdrgm",
    CAMERA: "GCamera",
    CONTAINER: "Container",
    ITEM: "Item",
    APPLE_PIXEL_DATA: "apdi",
}
# Every property in a namespace that starts with one of these is a declaration.
DECLARING_NAMESPACES = (HDRGM, CONTAINER, DYNAMIC_DEPTH, APPLE_GAIN_MAP)
# In these namespaces, only the properties that start with one of the names are.
MOTION_NAMESPACES = (CAMERA, OPLUS_CAMERA)
MOTION_NAMES = ("MotionPhoto", "MicroVideo", "OLivePhoto", "VideoLength")
GAIN_MAP_NAMESPACES = (HDRGM, APPLE_GAIN_MAP, APPLE_PIXEL_DATA)
MAX_ELEMENT_DEPTH = 64
MAX_ELEMENT_COUNT = 1 << 18

PropertyName = tuple[str, str]  # The namespace and the local name.
Properties = Mapping[PropertyName, str]


@dataclass(frozen=True)
class DirectoryItem:
    """One file in Google's container directory. The first item is the primary image."""

    semantic: str
    media_type: str
    length: int = 0  # In bytes; 0 for the primary image.
    padding: int = 0  # The bytes between this file and the next.


@dataclass(frozen=True)
class Declarations:
    """What an XMP packet says about appended files."""

    properties: Properties  # The simple top-level properties.
    directories: list[list[DirectoryItem]]


def parse_declarations(xmp: bytes | None) -> Declarations:
    """Return the declarations in the packet `xmp`, or none if it is not well-formed."""
    document = _parse_packet(xmp) if _mentions_attachments(xmp) else None
    if document is None:
        return Declarations({}, [])
    properties: dict[PropertyName, str] = {}
    for description in _list_descriptions(document):
        properties |= _read_fields(description)
    directories = [
        [_parse_directory_item(entry) for entry in directory.getElementsByTagNameNS(RDF, "li")]
        for directory in document.getElementsByTagNameNS("*", "Directory")[:2]
        if _get_name(directory)[0].startswith((CONTAINER, DYNAMIC_DEPTH))
    ]
    return Declarations(properties, directories)


def remove_declarations(xmp: bytes | None) -> bytes | None:
    """Return `xmp` without declarations. A packet that has none is returned unchanged."""
    return _remove_properties(xmp, _is_declaration) if _mentions_attachments(xmp) else xmp


def extract_gain_map_properties(xmp: bytes) -> bytes | None:
    """Return `xmp`, a gain map's own packet, with only the properties that say how to apply it."""
    if not _mentions_attachments(xmp) or _parse_packet(xmp) is None:
        return None
    return _remove_properties(xmp, lambda name: name[0] not in (RDF, *GAIN_MAP_NAMESPACES))


def add_declarations(
    xmp: bytes | None,
    properties: Mapping[PropertyName, str | list[str]],
    directory: Sequence[DirectoryItem] = (),
) -> bytes:
    """Return `xmp` with `properties` and `directory`. A list becomes an ordered array.

    They go into the first description, where Android's parsers look for them.
    """
    document = _parse_packet(xmp) or minidom.parseString(EMPTY_PACKET)
    root = document.getElementsByTagNameNS(RDF, "RDF")[0]
    if not _list_descriptions(document):
        _append_element(root, (RDF, "Description")).setAttribute("rdf:about", "")
    description = _list_descriptions(document)[0]
    namespaces = {name[0] for name in properties} | ({CONTAINER, ITEM} if directory else set())
    for namespace in sorted(namespaces):
        description.setAttribute(f"xmlns:{PREFIXES[namespace]}", namespace)
    if root.prefix != "rdf":
        root.setAttribute("xmlns:rdf", RDF)
    for name, value in properties.items():
        if isinstance(value, str):
            description.setAttribute(_qualify_name(name), value)
            continue
        array = _append_element(description, name, (RDF, "Seq"))
        for text in value:
            _append_element(array, (RDF, "li")).appendChild(document.createTextNode(text))
    if directory:
        array = _append_element(description, (CONTAINER, "Directory"), (RDF, "Seq"))
        for item in directory:
            _append_directory_item(array, item)
    return _serialize_packet(document)


def _append_directory_item(array: minidom.Element, item: DirectoryItem) -> None:
    entry = _append_element(array, (RDF, "li"))
    entry.setAttribute("rdf:parseType", "Resource")
    element = _append_element(entry, (CONTAINER, "Item"))
    fields = {"Semantic": item.semantic, "Mime": item.media_type}
    for name, value in (fields | {"Length": item.length, "Padding": item.padding}).items():
        if value:
            element.setAttribute(_qualify_name((ITEM, name)), str(value))


def _parse_directory_item(entry: minidom.Element) -> DirectoryItem:
    elements = [entry, *entry.getElementsByTagName("*")]
    fields = {name: text for e in elements for (_, name), text in _read_fields(e).items()}
    return DirectoryItem(
        fields.get("Semantic") or fields.get("DataURI", ""),
        fields.get("Mime", ""),
        parse_length(fields.get("Length", "")),
        parse_length(fields.get("Padding", "")),
    )


def parse_length(text: str) -> int:
    """Return the byte count in `text`, or 0 if it is not one."""
    return int(text) if text.isdecimal() and len(text) < 20 else 0


def _mentions_attachments(xmp: bytes | None) -> bool:
    """Return whether `xmp` contains a namespace of attachments, without parsing it."""
    namespaces = (*DECLARING_NAMESPACES, *MOTION_NAMESPACES, APPLE_PIXEL_DATA)
    return any(namespace.encode() in (xmp or b"") for namespace in namespaces)


def _is_declaration(name: PropertyName) -> bool:
    namespace, local_name = name
    is_motion = namespace in MOTION_NAMESPACES and local_name.startswith(MOTION_NAMES)
    return is_motion or namespace.startswith(DECLARING_NAMESPACES)


def _remove_properties(xmp: bytes | None, matches: Callable[[PropertyName], bool]) -> bytes | None:
    document = _parse_packet(xmp)
    if document is None:
        return xmp
    is_modified = False
    for description in _list_descriptions(document):
        for attribute in list(description.attributes.values()):
            if attribute.namespaceURI != XMLNS_NAMESPACE and matches(_get_name(attribute)):
                description.removeAttributeNode(attribute)
                is_modified = True
        children = _list_children(description)
        kept = [child for child in children if not matches(_get_name(child))]
        if len(kept) < len(children):
            description.childNodes[:] = kept
            is_modified = True
    if not is_modified:
        return xmp
    _remove_unused_namespaces(document)
    return _serialize_packet(document)


def _remove_unused_namespaces(document: minidom.Document) -> None:
    elements = document.getElementsByTagName("*")
    attributes = [(e, attribute) for e in elements for attribute in e.attributes.values()]
    used = {node.namespaceURI for node in (*elements, *(attribute for _, attribute in attributes))}
    for element, attribute in attributes:
        if attribute.namespaceURI == XMLNS_NAMESPACE and attribute.value not in used:
            element.removeAttributeNode(attribute)


def _parse_packet(xmp: bytes | None) -> minidom.Document | None:
    """Return the document, or None unless it is well-formed XMP within the limits."""
    if not xmp or b"<!DOCTYPE" in xmp or xmp.count(b"<") > 2 * MAX_ELEMENT_COUNT:
        return None
    try:
        document = minidom.parseString(xmp.strip(b"\0 \t\r\n"))
    except (ExpatError, LookupError, ValueError):  # The last two are for unsupported encodings.
        return None
    level = _list_children(document)
    for _ in range(MAX_ELEMENT_DEPTH):  # minidom searches and serializes recursively.
        level = [child for element in level for child in _list_children(element)]
    return document if not level and document.getElementsByTagNameNS(RDF, "RDF") else None


def _serialize_packet(document: minidom.Document) -> bytes:
    return "".join(node.toxml() for node in document.childNodes).encode()


def _list_children(parent: minidom.Element | minidom.Document) -> list[minidom.Element]:
    return [node for node in parent.childNodes if isinstance(node, minidom.Element)]


def _list_descriptions(document: minidom.Document) -> list[minidom.Element]:
    return _list_children(document.getElementsByTagNameNS(RDF, "RDF")[0])


def _read_fields(element: minidom.Element) -> dict[PropertyName, str]:
    """Return the attributes and the child elements of `element`, which RDF treats alike."""
    fields = {_get_name(attribute): attribute.value for attribute in element.attributes.values()}
    return fields | {_get_name(c): "".join(_iter_text(c)).strip() for c in _list_children(element)}


def _iter_text(element: minidom.Element) -> Iterator[str]:
    return (node.data for node in element.childNodes if isinstance(node, minidom.Text))


def _get_name(node: minidom.Element | minidom.Attr) -> PropertyName:
    return node.namespaceURI or "", node.localName or ""


def _qualify_name(name: PropertyName) -> str:
    return f"{PREFIXES.get(name[0], 'rdf')}:{name[1]}"


def _append_element(parent: minidom.Element, *path: PropertyName) -> minidom.Element:
    """Append the nested elements that `path` names, and return the innermost one."""
    for name in path:
        assert parent.ownerDocument
        child = parent.ownerDocument.createElementNS(name[0], _qualify_name(name))
        parent = parent.appendChild(child)
    return parent
