"""Color descriptions as ICC profiles, and conversion to sRGB."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rdcodec.common.arrays import Doubles, Samples
from rdcodec.errors import UnsupportedInputError, wrap_errors
from rdcodec.image.metadata import PNG_FRACTION_SCALE, Metadata
from rdcodec.image.raster import RasterImage

D65 = (0.3127, 0.3290)
ILLUMINANT_C = (0.310, 0.316)
P3_PRIMARIES = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
# Chromaticities are x and y of white, red, green and blue.
SRGB_CHROMATICITIES = (*D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
ADOBE_RGB_CHROMATICITIES = (*D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
ADOBE_RGB_GAMMA = 563 / 256
# By the ColourPrimaries code points of ITU-T H.273, where 2 means unspecified.
CHROMATICITIES_BY_CODE = {
    **dict.fromkeys((1, 2), SRGB_CHROMATICITIES),
    4: (*ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)),
    8: (*ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *P3_PRIMARIES),
    12: (*D65, *P3_PRIMARIES),
    22: (*D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
# A curve holds the linear light, from 0 to 1, of each of these signal values.
SIGNAL = np.linspace(0, 1, 1024)
SRGB_CURVE = np.where(SIGNAL <= 0.04045, SIGNAL / 12.92, ((SIGNAL + 0.055) / 1.055) ** 2.4)
BT709_CURVE = np.where(SIGNAL < 0.081, SIGNAL / 4.5, ((SIGNAL + 0.099) / 1.099) ** (1 / 0.45))
# By the TransferCharacteristics code points of ITU-T H.273.
CURVES_BY_CODE = {
    **dict.fromkeys((1, 6, 11, 12, 14, 15), BT709_CURVE),
    **dict.fromkeys((2, 13), SRGB_CURVE),
    4: SIGNAL**2.2,
    5: SIGNAL**2.8,
    7: np.where(SIGNAL < 0.0912, SIGNAL / 4, ((SIGNAL + 0.1115) / 1.1115) ** (1 / 0.45)),
    8: SIGNAL,
    17: SIGNAL**2.6,
}
SRGB_TRANSFER = 13
SRGB_CICP = bytes([1, SRGB_TRANSFER, 0, 1])
HDR_TRANSFERS = (16, 18)  # PQ and HLG.
# The code points that HEIC and AVIF files use for sRGB.
NCLX_SRGB_PRIMARIES, NCLX_SRGB_TRANSFERS = (1, 2), (1, 2, 6, SRGB_TRANSFER)
SRGB_PERCEPTUAL_INTENT = b"\0"  # As the payload of PNG's sRGB chunk.
# Fields of an ICC profile's header.
PROFILE_HEADER_BYTES = 128
PROFILE_COLOR_SPACE, PROFILE_DATE = slice(16, 20), slice(24, 36)
COLOR_SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}  # By channel count.


def get_icc_profile(image: RasterImage) -> bytes | None:
    """Return an ICC profile for the color description of `image`, or None for sRGB.

    The precedence is PNG's: cICP, the ICC profile, sRGB, then gAMA and cHRM. Raises
    `UnsupportedInputError` if no profile can describe the code points, as for PQ and HLG.
    """
    metadata = image.metadata
    if metadata.cicp and metadata.cicp != SRGB_CICP:
        primaries, transfer, _, is_full_range = metadata.cicp
        if primaries in CHROMATICITIES_BY_CODE and transfer in CURVES_BY_CODE and is_full_range:
            chromaticities, curve = CHROMATICITIES_BY_CODE[primaries], CURVES_BY_CODE[transfer]
            return build_profile(chromaticities, curve, image.is_gray)
        if not metadata.icc_profile:
            raise UnsupportedInputError(
                f"no ICC profile can describe HDR or video color (cICP primaries {primaries}, "
                f"transfer {transfer}, full range {is_full_range}); write a .png"
            )
    if metadata.icc_profile or metadata.srgb or metadata.cicp:
        return match_profile(metadata.icc_profile, image.color.shape[2])
    return build_profile(*_parse_png_color(metadata), image.is_gray)


def convert_nclx_to_cicp(primaries: int, transfer: int, has_profile: bool) -> bytes | None:
    """Return the cICP payload for the code points of a HEIC or AVIF image.

    The result is None if they mean sRGB, or if an ICC profile overrides them, which it does
    unless `transfer` is HDR.
    """
    primaries, transfer = (code if code < 256 else 2 for code in (primaries, transfer))
    is_srgb = primaries in NCLX_SRGB_PRIMARIES and transfer in NCLX_SRGB_TRANSFERS
    has_cicp = transfer in HDR_TRANSFERS or not (has_profile or is_srgb)
    return bytes([primaries, transfer, 0, 1]) if has_cicp else None


def _parse_png_color(metadata: Metadata) -> tuple[Sequence[float], Doubles]:
    """Return the chromaticities and the curve that cHRM and gAMA describe."""
    chromaticities: Sequence[float] = SRGB_CHROMATICITIES
    if metadata.chromaticities:
        fractions = struct.unpack(">8I", metadata.chromaticities)
        chromaticities = [value / PNG_FRACTION_SCALE for value in fractions]
    gamma = int.from_bytes(metadata.gamma or b"") / PNG_FRACTION_SCALE
    return chromaticities, get_gamma_curve(1 / gamma, chromaticities) if gamma else SRGB_CURVE


def get_gamma_curve(gamma: float, chromaticities: Sequence[float]) -> Doubles:
    """Return `SIGNAL ** gamma`, except that 2.2 with sRGB's primaries means sRGB's curve."""
    is_srgb = abs(gamma - 2.2) < 0.025 and has_srgb_primaries(chromaticities)
    return SRGB_CURVE if is_srgb else SIGNAL**gamma


def has_srgb_primaries(chromaticities: Sequence[float]) -> bool:
    """Return whether `chromaticities` equal sRGB's within 0.001."""
    return bool(np.allclose(chromaticities, SRGB_CHROMATICITIES, atol=1e-3))


def build_profile(
    chromaticities: Sequence[float], curve: Doubles, is_gray: bool = False
) -> bytes | None:
    """Return the ICC profile with these `chromaticities` and `curve`, or None if it is sRGB."""
    if has_srgb_primaries(chromaticities) and np.allclose(curve, SRGB_CURVE, 0.01, 1e-4):
        return None
    import imagecodecs

    with wrap_errors("the color description is invalid; write a .png", UnsupportedInputError):
        return _set_constant_date(
            imagecodecs.cms_profile(
                "gray" if is_gray else "rgb",
                whitepoint=chromaticities[:2],
                primaries=chromaticities[2:],
                transferfunction=np.round(curve * 65535).astype(np.uint16),
            )
        )


def build_adobe_rgb_profile() -> bytes:
    """Return an ICC profile of Adobe RGB (1998), with a description that editors can show."""
    profile = bytearray(build_profile(ADOBE_RGB_CHROMATICITIES, SIGNAL**ADOBE_RGB_GAMMA) or b"")
    text = "Compatible with Adobe RGB (1998)".encode("utf-16-be")
    tag = struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(text), 28) + text
    entry_offset = profile.index(b"desc", PROFILE_HEADER_BYTES)
    struct.pack_into(">II", profile, entry_offset + 4, len(profile), len(tag))
    struct.pack_into(">I", profile, 0, len(profile) + len(tag))
    return bytes(profile) + tag


def build_srgb_profile() -> bytes:
    """Return an ICC profile of sRGB."""
    import imagecodecs

    return _set_constant_date(imagecodecs.cms_profile("srgb"))


def _set_constant_date(profile: bytes) -> bytes:
    """Replace the creation time, so that output is reproducible."""
    fixed = bytearray(profile)
    fixed[PROFILE_DATE] = struct.pack(">6H", 2000, 1, 1, 0, 0, 0)
    return bytes(fixed)


def match_profile(profile: bytes | None, channel_count: int) -> bytes | None:
    """Return `profile`, or its replacement if it is not for `channel_count` color channels.

    Browsers display gray samples through an RGB profile, so that becomes the gray profile of its
    neutral axis. They ignore every other mismatched profile, so it becomes None.
    """
    color_space = (profile or b"")[PROFILE_COLOR_SPACE].decode("latin-1").strip().lower()
    if not profile or color_space == COLOR_SPACES[channel_count]:
        return profile
    if (color_space, channel_count) == ("rgb", 1):
        return build_profile(SRGB_CHROMATICITIES, _measure_neutral_curve(profile, 3), is_gray=True)
    return None if color_space in COLOR_SPACES.values() else profile


def _measure_neutral_curve(profile: bytes, channel_count: int) -> Doubles:
    ramp = np.round(SIGNAL * 65535).astype(np.uint16)
    ramp = np.repeat(ramp[None, :, None], channel_count, 2)
    linear_profile = build_profile(SRGB_CHROMATICITIES, SIGNAL)
    return _transform_color(ramp, profile, linear_profile)[0, :, 1] / 65535


def gray_to_rgb(image: RasterImage) -> RasterImage:
    """Return the gray `image` as three equal channels, with a profile that preserves its tones."""
    profile = get_icc_profile(image)
    profile = profile and build_profile(SRGB_CHROMATICITIES, _measure_neutral_curve(profile, 1))
    metadata = replace(image.metadata.drop_color_description(), icc_profile=profile)
    return replace(image.map_color(lambda gray: np.repeat(gray, 3, 2)), metadata=metadata)


def is_srgb(image: RasterImage) -> bool:
    """Return whether `to_srgb` changes no color of a gray or RGB `image` by over 1 code value."""
    levels = np.arange(0, 256, 51, dtype=np.uint8)
    grid = np.stack(np.meshgrid(*[levels] * image.color.shape[2]), -1)
    gray_ramp = np.arange(256, dtype=np.uint8).repeat(grid.shape[-1])
    probe = np.concatenate([grid.ravel(), gray_ramp]).reshape(1, -1, grid.shape[-1])
    converted = to_srgb(RasterImage.from_array(probe, image.metadata)).samples
    return bool(np.abs(converted.astype(int) - probe).max() <= 1)


def to_srgb(image: RasterImage) -> RasterImage:
    """Return `image` converted to sRGB. Gray stays gray."""
    if profile := get_icc_profile(image):
        channels = slice(1, 2) if image.is_gray else slice(3)
        transform = partial(_transform_color, source_profile=profile, target_profile=None)
        image = image.map_color(lambda color: transform(color)[..., channels])
    elif image.is_cmyk:
        image = image.map_color(_convert_uncalibrated_cmyk)
    # The label prevents a color space in the EXIF from applying to the converted samples.
    label = SRGB_PERCEPTUAL_INTENT if image.metadata.exif else None
    return replace(image, metadata=replace(image.metadata.drop_color_description(), srgb=label))


def _convert_uncalibrated_cmyk(cmyk: Samples) -> Samples:
    max_value = np.iinfo(cmyk.dtype).max
    product = (max_value - cmyk[..., :3]).astype(np.uint32) * (max_value - cmyk[..., 3:])
    return ((product + max_value // 2) // max_value).astype(cmyk.dtype)


def _transform_color(
    color: Samples, source_profile: bytes, target_profile: bytes | None
) -> Samples:
    """Return `color` as RGB in `target_profile`, where None means sRGB."""
    import imagecodecs

    color_space = COLOR_SPACES[color.shape[2]]
    with wrap_errors("the color profile cannot be applied", UnsupportedInputError):
        return imagecodecs.cms_transform(
            np.ascontiguousarray(color[..., 0] if color_space == "gray" else color),
            source_profile,
            target_profile or build_srgb_profile(),
            colorspace=color_space,
            outcolorspace="rgb",
            planar=False,
            outplanar=False,
        )
