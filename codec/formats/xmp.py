"""XMP packets, edited as bytes so that everything else in them stays verbatim.

Properties are identified by their conventional prefixes. No XML entity is ever expanded.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

_ATTRIBUTE = rb"""\s++([\w:.\x80-\xff-]++)\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+')"""
ATTRIBUTE = re.compile(_ATTRIBUTE)
MARKUP = re.compile(
    rb"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:]]>|\Z)|<(?P<closing>/?)(?P<name>[\w:.\x80-\xff-]++)"
    rb"(?P<attributes>(?:" + _ATTRIBUTE + rb")*)\s*+(?P<empty>/?)>",
    re.DOTALL,
)
PACKET_WRAPPER = re.compile(rb"<\?xpacket[^<>]*+>")
DESCRIPTION_PATH = [b"rdf:RDF", b"rdf:Description"]
RDF_END = b"</rdf:RDF>"
EXTENSION_PROPERTY = b"xmpNote:HasExtendedXMP"
EXTENSION_REFERENCE = (
    b'<rdf:Description rdf:about="" xmlns:xmpNote="http://ns.adobe.com/xmp/note/" '
    + EXTENSION_PROPERTY
    + b'="%s"/>'
)
EMPTY_PACKET = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"></rdf:RDF></x:xmpmeta>'
)
MAX_NAMESPACE_GROWTH = 1 << 20  # Bytes that `merge_extension` may add by repeating declarations.


@dataclass(frozen=True)
class Property:
    """A top-level property, which is the attribute or element at `packet[start:end]`."""

    name: bytes  # With its prefix, as in b"dc:subject".
    start: int
    end: int


def _iter_tags(packet: bytes) -> Iterator[tuple[re.Match[bytes], list[bytes]]]:
    """Yield each start or end tag, with the names of the last two ancestors of its element."""
    path: list[bytes] = []
    for tag in MARKUP.finditer(packet):
        if tag["closing"]:
            del path[-1:]
        if tag["name"]:
            yield tag, path[-2:]
            if not tag["closing"] and not tag["empty"]:
                path.append(tag["name"])


def iter_properties(packet: bytes) -> Iterator[Property]:
    """Yield the top-level properties of `packet` in order."""
    start = None
    for tag, ancestors in _iter_tags(packet):
        if ancestors == DESCRIPTION_PATH:
            start = start if tag["closing"] else tag.start()
            if start is not None and (tag["closing"] or tag["empty"]):
                yield Property(tag["name"], start, tag.end())
                start = None
        elif start is None and [*ancestors[-1:], tag["name"]] == DESCRIPTION_PATH:
            for attribute in ATTRIBUTE.finditer(packet, *tag.span("attributes")):
                if not attribute[1].startswith((b"xml", b"rdf:")):
                    yield Property(attribute[1], *attribute.span())


def remove_properties(packet: bytes, is_removed: Callable[[bytes], object]) -> bytes:
    """Return `packet` without the top-level properties whose name satisfies `is_removed`."""
    return _remove_spans(packet, [p for p in iter_properties(packet) if is_removed(p.name)])


def _remove_spans(packet: bytes, properties: Iterable[Property]) -> bytes:
    parts, position = [], 0
    for item in sorted(properties, key=lambda item: item.start):
        parts.append(packet[position : item.start])
        position = item.end
    return b"".join([*parts, packet[position:]])


def map_values(packet: bytes, name: bytes, convert: Callable[[bytes], bytes]) -> bytes:
    """Apply `convert` to the simple value of every attribute or element `name`, at any depth."""
    pattern = rb"""(\s%s\s*+=\s*+["']|<%s>)([^<>"']{1,64}+)(?=["'<])""" % ((re.escape(name),) * 2)
    return re.sub(pattern, lambda match: match[1] + convert(match[2]), packet)


def swap_names(packet: bytes, first: bytes, second: bytes) -> bytes:
    """Exchange the attribute or element names `first` and `second` throughout `packet`."""
    pattern = rb"(?<=[\s</])(?:%s|%s)(?=\s*+[=>])" % (re.escape(first), re.escape(second))
    return re.sub(pattern, lambda match: second if match[0] == first else first, packet)


def merge_extension(packet: bytes, extension: bytes) -> bytes:
    """Return one packet with the properties of JPEG's standard `packet` and of its `extension`.

    The reference to the extension is removed, even if `extension` is empty.
    """
    if EXTENSION_PROPERTY in packet:
        packet = remove_properties(packet, EXTENSION_PROPERTY.__eq__)
    if not extension:
        return packet
    head, end_tag, tail = packet.rpartition(RDF_END)
    return head + _extract_descriptions(extension) + end_tag + tail if end_tag else extension


def _extract_descriptions(packet: bytes) -> bytes:
    """Return the content of rdf:RDF, with its ancestors' namespaces declared on each child."""
    inherited: dict[bytes, bytes] = {}
    parts, position, growth = [], None, 0
    for tag, ancestors in _iter_tags(packet):
        is_child = ancestors[-1:] == DESCRIPTION_PATH[:1]
        if tag["closing"] or (position is not None and not is_child):
            continue
        attributes = {match[1]: match[0] for match in ATTRIBUTE.finditer(tag["attributes"])}
        if position is None:
            inherited |= {k: v for k, v in attributes.items() if k.startswith(b"xmlns:")}
            position = tag.end() if tag["name"] == DESCRIPTION_PATH[0] else None
        elif growth < MAX_NAMESPACE_GROWTH:
            inherited.pop(b"xmlns:rdf", None)
            inherited.pop(b"xmlns:x", None)
            added = b"".join(text for name, text in inherited.items() if name not in attributes)
            parts += [packet[position : tag.end("name")], added]
            position, growth = tag.end("name"), growth + len(added)
    return b"".join([*parts, packet[position : packet.rfind(RDF_END)]]) if parts else b""


def split_extension(packet: bytes, max_bytes: int) -> tuple[bytes, bytes]:
    """Return a standard packet of at most `max_bytes`, and an extension, which may be empty.

    As the XMP specification recommends, the largest properties move to the extension first.
    """
    if len(packet) <= max_bytes:
        return packet, b""
    packet = PACKET_WRAPPER.sub(b"", packet).strip()  # Also removes the padding.
    if len(packet) <= max_bytes:
        return packet, b""
    retained = sorted(iter_properties(packet), key=lambda item: item.end - item.start)
    moved = []
    excess_bytes = len(packet) + len(EXTENSION_REFERENCE % compute_guid(b"")) - max_bytes
    while retained and excess_bytes > 0:
        moved.append(retained.pop())
        excess_bytes -= moved[-1].end - moved[-1].start
    standard, extension = _remove_spans(packet, moved), _remove_spans(packet, retained)
    if excess_bytes > 0 or RDF_END not in standard:
        standard, extension = EMPTY_PACKET, packet
    head, _, tail = standard.rpartition(RDF_END)
    return head + EXTENSION_REFERENCE % compute_guid(extension) + RDF_END + tail, extension


def compute_guid(extension: bytes) -> bytes:
    """Return the identifier of `extension`: its MD5 digest as 32 uppercase hexadecimal digits."""
    return hashlib.md5(extension, usedforsecurity=False).hexdigest().upper().encode()
