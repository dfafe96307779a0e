"""Files as phones write them, built from their specifications and without rdcodec's writers."""

import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
from PIL import Image

XMP_IDENTIFIER = b"http://ns.adobe.com/xap/1.0/\0"
ISO_IDENTIFIER = b"urn:iso:std:iso:ts:21496:-1\0"
NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "GCamera": "http://ns.google.com/photos/1.0/camera/",
    "Container": "http://ns.google.com/photos/1.0/container/",
    "Item": "http://ns.google.com/photos/1.0/container/item/",
    "apdi": "http://ns.apple.com/pixeldatainfo/1.0/",
}
SECRET = b"Private Author"
AUTHOR = f'dc:rights="{SECRET.decode()}"'
# One channel in the base color space: 2 stops of headroom, log2 gains from 0 to 2, gamma 1.
ISO_METADATA = struct.pack(">HHB14I", 0, 0, 0x40, 0, 1, 2, 1, 0, 1, 2, 1, 1, 1, 1, 64, 1, 64)
GAIN_MAP_FIELDS = (
    'hdrgm:Version="1.0" hdrgm:GainMapMin="0" hdrgm:GainMapMax="2" hdrgm:Gamma="1" '
    'hdrgm:OffsetSDR="0.015625" hdrgm:OffsetHDR="0.015625" hdrgm:HDRCapacityMin="0" '
    'hdrgm:HDRCapacityMax="2" hdrgm:BaseRenditionIsHDR="False"'
)
MOTION_FIELDS = 'GCamera:MotionPhoto="1" GCamera:MotionPhotoPresentationTimestampUs="750"'


def make_box(box_type, *fields):
    return struct.pack(">I4s", 8 + sum(map(len, fields)), box_type) + b"".join(fields)


VIDEO = make_box(b"ftyp", b"mp42\0\0\0\0mp42") + make_box(b"mdat", bytes(range(200)))


def make_xmp(attributes, directory=()):
    """`directory` has the semantic, the media type and the length of each appended file."""
    entries = "".join(
        f'<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="{semantic}" '
        f'Item:Mime="{media_type}" Item:Length="{length}"/></rdf:li>'
        for semantic, media_type, length in [("Primary", "image/jpeg", 0), *directory]
    )
    children = f"<Container:Directory><rdf:Seq>{entries}</rdf:Seq></Container:Directory>"
    body = f"<rdf:Description {attributes}>{children if directory else ''}</rdf:Description>"
    used = (item for item in NAMESPACES.items() if f"{item[0]}:" in body)
    declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in used)
    rdf = f"<rdf:RDF {declarations}>{body}</rdf:RDF>"
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/">{rdf}</x:xmpmeta>'.encode()


def make_segment(marker, payload):
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def make_exif(orientation):
    tags = Image.Exif()
    tags.update({274: orientation, 315: SECRET.decode()})
    return tags.tobytes()


def save_pixels(pixels, format_name="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format_name, **{"quality": 95} | options)
    return file.getvalue()


def make_ramp(height, width):
    """Return a gray image that every rotation and mirroring changes."""
    return np.add.outer(np.linspace(0, 80, height), np.linspace(0, 170, width)).astype(np.uint8)


def make_gain_map(pixels, is_iso=False):
    ramp = make_ramp(pixels.shape[0] // 2, pixels.shape[1] // 2)
    if is_iso:
        return save_pixels(ramp, extra=make_segment(0xE2, ISO_IDENTIFIER + ISO_METADATA))
    return save_pixels(ramp, xmp=make_xmp(f"{GAIN_MAP_FIELDS} {AUTHOR}"), comment=SECRET)


def append_with_mpf(primary, images, image_type=0):
    """Return `primary` with a little-endian MPF segment after its SOI marker, and `images`."""
    table_length = 16 * (1 + len(images))
    end = len(primary) + 58 + table_length
    payload = b"MPF\0II*\0" + struct.pack("<IH", 8, 3)
    payload += struct.pack("<HHI4sHHII", 0xB000, 7, 4, b"0100", 0xB001, 4, 1, 1 + len(images))
    payload += struct.pack("<HHII4xIII4x", 0xB002, 7, table_length, 50, 0x030000, end, 0)
    for image in images:
        payload += struct.pack("<III4x", image_type, len(image), end - 10)
        end += len(image)
    return b"".join([primary[:2], make_segment(0xE2, payload), primary[2:], *images])


def make_ultra_hdr(pixels, orientation=1, is_iso=False, video=b""):
    gain_map = make_gain_map(pixels, is_iso)
    if is_iso:
        options = {"extra": make_segment(0xE2, ISO_IDENTIFIER + bytes(4))}
    else:
        directory = [("GainMap", "image/jpeg", len(gain_map))]
        directory += [("MotionPhoto", "video/mp4", len(video))] if video else []
        attributes = f'hdrgm:Version="1.0" {AUTHOR} {MOTION_FIELDS if video else ""}'
        options = {"xmp": make_xmp(attributes, directory)}
    primary = save_pixels(pixels, exif=make_exif(orientation), **options)
    return append_with_mpf(primary, [gain_map]) + video


def make_motion_photo(pixels, orientation=1):
    """Return an Ultra HDR image with `VIDEO`."""
    return make_ultra_hdr(pixels, orientation, video=VIDEO)


def make_samsung_trailer(blocks):
    """`blocks` maps each name to its content."""
    bodies = [
        struct.pack("<HHI", 0, 0x0A30, len(name)) + name + data for name, data in blocks.items()
    ]
    directory = b"SEFH" + struct.pack("<II", 107, len(bodies))
    for index, body in enumerate(bodies):
        directory += struct.pack("<HHII", 0, 0x0A30, sum(map(len, bodies[index:])), len(body))
    return b"".join(bodies) + directory + struct.pack("<I", len(directory)) + b"SEFT"


def make_image_item(pixels, codec, *properties, bit_depth=8):
    """Return an item for `make_heif` with `pixels` coded as "av01" or "hvc1", nearly losslessly."""
    height, width = pixels.shape[:2]
    if codec == "av01":
        data = bytes(imagecodecs.avif_encode(pixels, 99, bitspersample=bit_depth, speed=10))
    else:
        file, mode = io.BytesIO(), "RGB" if pixels.ndim == 3 else "L"
        mode += f";{bit_depth}" if bit_depth > 8 else ""
        pillow_heif.encode(mode, (width, height), pixels.tobytes(), file, quality=95, chroma=444)
        data = file.getvalue()
    start = data.index(b"av1C" if codec == "av01" else b"hvcC") - 4
    configuration = data[start : start + int.from_bytes(data[start : start + 4])]
    channel_count = 3 if pixels.ndim == 3 else 1
    depths = make_box(b"pixi", bytes([0, 0, 0, 0, channel_count, *[bit_depth] * channel_count]))
    boxes = [configuration, make_size_box(height, width), depths, *properties]
    return {"type": codec.encode(), "data": data.partition(b"mdat")[2], "properties": boxes}


def make_size_box(height, width):
    return make_box(b"ispe", struct.pack(">4xII", width, height))


def make_color_box(primaries, transfer):
    return make_box(b"colr", b"nclx", struct.pack(">HHHB", primaries, transfer, 6, 0x80))


def make_xmp_item(xmp, described_id):
    item_type = b"mime\0application/rdf+xml"
    return {"type": item_type, "data": xmp, "references": {b"cdsc": [described_id]}}


def make_heif(items, primary_id=1, is_mdat_first=False):
    """Return a HEIC or AVIF file. The IDs of `items` count from 1."""
    types = {item["type"] for item in items}
    brands = (b"avif" if b"av01" in types else b"heic") + b"mif1" + b"tmap" * (b"tmap" in types)
    file_type = make_box(b"ftyp", brands[:4], bytes(4), brands)
    media_data = make_box(b"mdat", *(item["data"] for item in items))

    def make_meta(offset):
        locations, entries, references, properties, associations = [], [], [], [], []
        for item_id, item in enumerate(items, 1):
            locations.append(struct.pack(">HHHII", item_id, 0, 1, offset, len(item["data"])))
            offset += len(item["data"])
            is_hidden = item.get("is_hidden", item_id != primary_id and item["type"] != b"tmap")
            fields = struct.pack(">B2x?HH", 2, is_hidden, item_id, 0)
            entries.append(make_box(b"infe", fields, item["type"], b"\0"))
            for name, ids in item.get("references", {}).items():
                fields = struct.pack(f">{2 + len(ids)}H", item_id, len(ids), *ids)
                references.append(make_box(name, fields))
            associations.append(struct.pack(">HB", item_id, len(item.get("properties", []))))
            for box in item.get("properties", []):
                properties.append(box)
                is_essential = box[4:8] in (b"av1C", b"hvcC", b"clap", b"irot", b"imir")
                associations.append(bytes([len(properties) | is_essential << 7]))
        count = struct.pack(">H", len(items))
        association_box = make_box(b"ipma", bytes(6), count, *associations)
        return make_box(
            b"meta",
            bytes(4),
            make_box(b"hdlr", bytes(8), b"pict", bytes(13)),
            make_box(b"pitm", struct.pack(">4xH", primary_id)),
            make_box(b"iloc", bytes(4), b"\x44\0", count, *locations),
            make_box(b"iinf", bytes(4), count, *entries),
            make_box(b"iref", bytes(4), *references),
            make_box(b"iprp", make_box(b"ipco", *properties), association_box),
        )

    if is_mdat_first:
        return file_type + media_data + make_meta(len(file_type) + 8)
    return file_type + make_meta(len(file_type) + len(make_meta(0)) + 8) + media_data


def make_gain_map_heif(pixels, codec, *transformations, video=b""):
    """Return a file with an ISO 21496-1 gain map and a depth map."""
    ramp = make_ramp(pixels.shape[0] // 2, pixels.shape[1] // 2)
    depth_type = make_box(b"auxC", bytes(4), b"urn:mpeg:mpegB:cicp:systems:auxiliary:depth\0")
    tone_map = {"type": b"tmap", "data": b"\0" + ISO_METADATA, "references": {b"dimg": [1, 2]}}
    items = [
        make_image_item(pixels, codec, make_color_box(1, 13), *transformations),
        make_image_item(ramp, codec, make_color_box(2, 2), *transformations),
        tone_map | {"properties": [make_size_box(*pixels.shape[:2]), make_color_box(1, 16)]},
        make_image_item(~ramp, codec, depth_type, *transformations)
        | {"references": {b"auxl": [1]}},
        make_xmp_item(make_xmp(f"{AUTHOR} {MOTION_FIELDS if video else ''}"), 1),
        make_xmp_item(make_xmp(AUTHOR), 2),
    ]
    return make_heif(items) + (make_box(b"mpvd", video) if video else b"")
