"""Identifying an image file's format by its signature."""

import re

SIGNATURE_BYTES = 64
SIGNATURES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "WEBP": rb"RIFF....WEBPVP8[ XL]",
    "AVIF": rb"....ftyp(avi[fs]|(hei[cxms]|hev[cx]|m[is]f1)(....)*avi[fs])",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "TIFF": rb"(II|MM)([*+]\x00|\x00[*+])",
    "BMP": rb"BM",
    "GIF": rb"GIF8[79]a",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n",
    "PPM": rb"P[1-6f]",
}


def detect_format(prefix: bytes) -> str | None:
    """Return the key of `SIGNATURES` that matches `prefix`, a file's first `SIGNATURE_BYTES`."""
    for name, signature in SIGNATURES.items():
        if re.match(signature, prefix, re.DOTALL):
            return name
    return None
