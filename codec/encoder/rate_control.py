"""Selects the nominal step that meets a size or PSNR target, and whether to use patches."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from rdcodec.bitstream.container import get_metadata_size
from rdcodec.common.quality import MAX_STEP, compute_bpp
from rdcodec.encoder.lossy_encoder import EncodedImage, LossyEncoder
from rdcodec.encoder.size_estimator import SizeEstimator
from rdcodec.encoder.step_search import CandidateSearch, TargetInterval
from rdcodec.errors import InvalidArgumentError

SIZE_TOLERANCE, PSNR_TOLERANCE = 0.02, 0.1
# The PSNR of a typical photograph is nearly linear in the logarithm of the step.
STEP_AT_35_DB, PSNR_SLOPE = 28.0, -5.6


def _search_size(encoder: LossyEncoder, max_size: int) -> EncodedImage:
    """Return the largest bitstream of at most `max_size` bytes, or else the smallest one."""
    estimator = SizeEstimator(encoder)

    def linearize_size(size: float) -> float:
        """The result is nearly linear in the logarithm of the step, with a slope of -1."""
        return -math.log(estimator.estimate_step(size))

    def search_estimates(step: float) -> float:
        return target.search_step(
            lambda x: linearize_size(estimator.estimate_size(x)), step, stop_at_discontinuity=True
        )

    low, high = linearize_size(max_size * (1 - SIZE_TOLERANCE)), linearize_size(max_size)
    target, step = TargetInterval(low, high, -1.0), estimator.estimate_step(max_size)
    search = CandidateSearch(encoder, target, lambda candidate: linearize_size(len(candidate.data)))
    is_met = False
    if estimator.can_estimate_size(step):
        step = search_estimates(step)
        if tiles := estimator.get_cached_tiles(step):
            is_met = search.measure_step(step, tiles) in target
            if not is_met:
                estimator.calibrate_estimate(step, len(search.candidates[0].data))
                step = search_estimates(step)
    if not is_met:
        search.run_search(step, estimator.get_cached_tiles)
    return min(
        search.candidates, key=lambda x: (len(x.data) > max_size, abs(len(x.data) - max_size))
    )


def _search_psnr(encoder: LossyEncoder, min_psnr: float) -> EncodedImage:
    """Return the bitstream with the lowest PSNR of at least `min_psnr`, or else the highest."""
    target = TargetInterval(min_psnr, min_psnr + PSNR_TOLERANCE, PSNR_SLOPE)
    search = CandidateSearch(encoder, target, lambda candidate: candidate.psnr)
    search.run_search(
        STEP_AT_35_DB * math.exp(max(-9, (min_psnr - 35) / PSNR_SLOPE)), lambda _: None
    )
    return min(search.candidates, key=lambda x: (x.psnr < min_psnr, abs(x.psnr - min_psnr)))


def _iter_results(
    encoder: LossyEncoder,
    search: Callable[[LossyEncoder], EncodedImage],
    is_on_target: Callable[[EncodedImage], bool],
) -> Iterator[EncodedImage]:
    """Yield the result of `search` and, if it may be better, the one without the patch layer."""
    yield (result := search(encoder))
    if encoder.patch_encoder:
        encoder = encoder.omit_patches()
        if (
            not is_on_target(result)
            or encoder.encode_image(result.nominal_step).rd_cost < result.rd_cost
        ):
            yield search(encoder)


def encode_at_step(encoder: LossyEncoder, nominal_step: float) -> EncodedImage:
    """Return the bitstream for `nominal_step`, with patches if they lower its cost."""
    encoders = [encoder, encoder.omit_patches()] if encoder.patch_encoder else [encoder]
    return min((x.encode_image(nominal_step) for x in encoders), key=lambda x: x.rd_cost)


def encode_to_size(encoder: LossyEncoder, max_size: int) -> bytes:
    """Return the bitstream of the highest quality that has at most `max_size` bytes."""
    image_encoder = encoder.image_encoder
    if image_encoder.may_fit_losslessly(max_size):
        lossless = image_encoder.encode_lossless()
        if len(lossless) <= max_size:
            return lossless
    search = partial(_search_size, max_size=max_size)
    results = list(_iter_results(encoder, search, lambda x: len(x.data) <= max_size))
    if fitting := [result for result in results if len(result.data) <= max_size]:
        return max(fitting, key=lambda result: result.psnr).data
    smallest = min(results, key=lambda result: len(result.data))
    size = len(image_encoder.select_smaller_bitstream(smallest.data, smallest.nominal_step))
    bpp = compute_bpp(size, encoder.grid.height, encoder.grid.width)
    message = (
        f"the image does not fit in {max_size} bytes; "
        f"the nearest possible is {size} bytes ({bpp:.4f} bpp)"
    )
    metadata = image_encoder.image.metadata
    removable_size = get_metadata_size(metadata) - get_metadata_size(metadata.strip())
    if size - removable_size <= max_size:
        message += f"; strip=True removes {removable_size} bytes of metadata and attachments"
    raise InvalidArgumentError(message)


def encode_to_psnr(encoder: LossyEncoder, min_psnr: float) -> bytes:
    """Return the smallest bitstream whose PSNR is at least `min_psnr` dB."""

    def is_on_target(result: EncodedImage) -> bool:
        return min_psnr <= result.psnr <= min_psnr + PSNR_TOLERANCE

    results = _iter_results(encoder, partial(_search_psnr, min_psnr=min_psnr), is_on_target)
    sufficient = [result for result in results if result.psnr >= min_psnr]
    if not sufficient:
        return encoder.image_encoder.encode_lossless()
    best = min(sufficient, key=lambda result: len(result.data))
    data = encoder.image_encoder.select_smaller_bitstream(best.data, best.nominal_step)
    is_reachable = any(is_on_target(x) or x.nominal_step < MAX_STEP for x in sufficient)
    if data is best.data and not is_reachable:
        raise InvalidArgumentError(
            f"target_psnr={min_psnr:g} is below the PSNR at the coarsest step; "
            f"the nearest possible is {best.psnr:.2f} dB"
        )
    return data
