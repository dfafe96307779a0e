"""Applying a caller's edits of a Pillow image's metadata to the metadata of its file.

Pillow keeps several independent copies: `info`, `getexif()`, PNG's `text` and TIFF's `tag_v2`.
Each is compared with the same copy in an unedited image.
"""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD

from rdcodec.errors import InvalidArgumentError, wrap_errors
from rdcodec.formats import exif, png_text, xmp
from rdcodec.formats.pillow_info import parse_info
from rdcodec.formats.tiff_metadata import FIELDS_BY_TAG, ICC_TAG, LAYOUT_TAGS
from rdcodec.formats.tiff_structure import CHILD_TAGS, Directory, get_child
from rdcodec.image.metadata import Metadata

TagPath = tuple[int, ...]  # The pointer tags that lead to a directory, then a tag in it.
_REMOVED = object()


def apply_edits(metadata: Metadata, image: Image.Image, original: Image.Image) -> Metadata:
    """Return `metadata`, which describes `original`, with the edits that `image` has."""
    edited = metadata
    if original.info and not image.info:
        from rdcodec.formats.attachments.stripping import strip_metadata

        edited = replace(strip_metadata(metadata), exif=None)
    edited = _apply_info_edits(edited, image.info, original.info)
    if getattr(image, "_text", None) is not None:  # `text` would decode the image.
        edited = _apply_info_edits(edited, image.text, getattr(original, "text", {}))  # type: ignore[attr-defined]
    with wrap_errors("the image's edited EXIF is invalid", InvalidArgumentError):
        changes = dict(_iter_tag_changes(image, original))
        edited = _apply_tag_changes(edited, changes) if changes else edited
    return _remove_stale_copies(edited, metadata) if edited.exif != metadata.exif else edited


def _iter_changes(
    current: Mapping[Any, Any], original: Mapping[Any, Any]
) -> Iterator[tuple[Any, Any]]:
    """Yield each key whose value differs, with its current value or `_REMOVED`."""
    for key in {**original, **current}:
        new, old = current.get(key, _REMOVED), original.get(key, _REMOVED)
        if new is not old and repr(new) != repr(old):  # A rational 0/0 does not equal itself.
            yield key, new


def _apply_info_edits(
    metadata: Metadata, info: Mapping[Any, Any], original: Mapping[Any, Any]
) -> Metadata:
    for key, value in _iter_changes(info, original):
        name = "xmp" if key == png_text.XMP_KEYWORD else key
        before = parse_info({name: original[key]} if key in original else {})
        after = parse_info({} if value is _REMOVED else {name: value})
        changes: dict[str, Any] = {
            field.name: getattr(after, field.name)
            for field in fields(Metadata)
            if getattr(after, field.name) != getattr(before, field.name)
        }
        entries = (entry for entry in metadata.png_text if png_text.get_keyword(entry) != key)
        changes["png_text"] = (*entries, *after.png_text)
        if key == "dpi":
            changes["exact_resolution"] = None
        metadata = replace(metadata, **changes)
    return metadata


def _iter_tag_changes(image: Image.Image, original: Image.Image) -> Iterator[tuple[TagPath, Any]]:
    if hasattr(image, "tag_v2") and hasattr(original, "tag_v2"):
        yield from (((tag,), value) for tag, value in _iter_changes(image.tag_v2, original.tag_v2))
    # Without `_exif`, `getexif()` was never called. Calling it would decode a PNG.
    if (tags := image._exif) is None:
        return
    baseline = original
    if not hasattr(original, "tag_v2"):  # `info["exif"]` may have changed since `tags` was loaded.
        baseline = Image.new("1", (1, 1))
        baseline.info = {**original.info, "exif": tags._loaded_exif or b""}
    try:
        original_tags = _flatten_tags(baseline.getexif())
    except SyntaxError:  # Pillow's error for unreadable EXIF, which `tags` then lacks too.
        original_tags = {}
    yield from _iter_changes(_flatten_tags(tags), original_tags)


def _flatten_tags(tags: Image.Exif) -> dict[TagPath, Any]:
    """Return each value by its path. A child directory is None, followed by its own values."""
    result: dict[TagPath, Any] = {}

    def add_directory(path: TagPath, directory: Mapping[int, Any]) -> None:
        child_tags = CHILD_TAGS.get(path[-1] if path else 0, ())
        result.update({(*path, tag): directory[tag] for tag in directory if tag not in child_tags})
        for tag in child_tags:
            value = directory.get(tag)
            # `get_ifd` returns a cached dictionary, through which callers also add a directory.
            child = value if isinstance(value, dict) else tags._ifds.get(tag) if not path else None
            child = tags.get_ifd(tag) if child is None and value is not None else child
            if child:
                result[(*path, tag)] = None
                add_directory((*path, tag), child)

    add_directory((), tags)
    return result


def _apply_tag_changes(metadata: Metadata, changes: dict[TagPath, Any]) -> Metadata:
    structures = {name: exif.parse_exif(getattr(metadata, name)) for name in ("exif", "tiff_tags")}
    changed_fields: dict[str, Any] = {}
    for path, value in changes.items():
        root_tag = path[0]
        if root_tag in LAYOUT_TAGS or root_tag == ICC_TAG or value is None:
            continue
        new = None if value is _REMOVED else _encode_value(path, value)
        if root_tag in FIELDS_BY_TAG:
            changed_fields[FIELDS_BY_TAG[root_tag]] = new and new.data
        name = "tiff_tags" if root_tag in structures["tiff_tags"].root else "exif"
        directory = structures[name].root
        for tag in path[:-1]:
            directory = directory.setdefault(tag, {}) if new else get_child(directory, tag)  # type: ignore[assignment]
        directory.pop(path[-1], None)
        directory.update({path[-1]: new} if new and root_tag not in FIELDS_BY_TAG else {})
        changed_fields[name] = None
    # Serializing again leaves no trace of a removed value.
    changed_fields |= {
        name: exif.serialize_exif(structures[name]) for name in structures.keys() & changed_fields
    }
    return replace(metadata, **changed_fields)


def _encode_value(path: TagPath, value: Any) -> Any:
    """Return the `Field` that Pillow writes for `value`, whose type depends on its `path`."""
    for tag in reversed(path[1:]):
        value = {tag: value}
    tags = Image.Exif()
    tags[path[0]] = value
    directory: Directory = exif.parse_exif(tags.tobytes().removeprefix(exif.EXIF_PREFIX)).root
    for tag in path[:-1]:
        directory = get_child(directory, tag)
    return directory.get(path[-1])


def _remove_stale_copies(edited: Metadata, original: Metadata) -> Metadata:
    """Remove other copies of a position that the caller has deleted from the EXIF or changed."""
    before, after = (
        {tag: getattr(value, "data", b"") for tag, value in directory.items()}
        for metadata in (original, edited)
        for directory in [get_child(exif.parse_exif(metadata.exif).root, IFD.GPSInfo)]
    )
    edited = png_text.remove_exif_copies(edited)
    if before.items() <= after.items():
        return edited

    from rdcodec.formats.attachments.stripping import strip_metadata

    packet = edited.xmp and xmp.remove_properties(edited.xmp, lambda name: b":gps" in name.lower())
    # Vendor segments and the video of a motion photo can hold the position in formats of their own.
    attachments = strip_metadata(edited).attachments
    return replace(edited, xmp=packet, jpeg_segments=(), attachments=attachments)
