"""The parts of an image's bitstream that do not depend on the step, and lossless coding."""

from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import imagecodecs
import numpy as np

from rdcodec.bitstream.chunks import ChunkType
from rdcodec.bitstream.container import TileChunk, get_metadata_size, serialize_bitstream
from rdcodec.bitstream.header import Header
from rdcodec.bitstream.source_record import SourceRecord
from rdcodec.coding.lossless import encode_lossless
from rdcodec.common.arrays import Samples
from rdcodec.common.parallel import WorkerPool
from rdcodec.common.tiling import Rectangle, TileGrid
from rdcodec.image.raster import RasterImage

# For efforts 1 to 9. On photographs, JPEG XL's 9 saves about 1% over 7 in five times the time.
JPEGXL_EFFORTS = (7, 8, 8, 8, 9, 9, 9, 9, 9)


def estimate_min_lossless_size(samples: Samples) -> float:
    """Return a fast estimate of the lossless size in bytes, biased low.

    Zstandard finds repetition in the samples and smoothness in their differences. JPEG XL does up
    to twice as well on noisy images, and better still on simple ones.
    """
    samples = np.ascontiguousarray(samples)
    differences = np.diff(np.diff(samples, axis=0), axis=1).ravel()
    if samples.shape[2] > 1:
        differences = np.diff(differences)  # Each channel minus the previous one.
    size = min(len(imagecodecs.zstd_encode(x.tobytes(), 1)) for x in (samples, differences))
    return size * min(0.5, size / samples.nbytes)


class ImageEncoder:
    """Writes the bitstreams of `image`. Lossless layers are coded once, when first needed."""

    def __init__(
        self,
        image: RasterImage,
        grid: TileGrid,
        workers: WorkerPool,
        effort: int = 1,
        source_record: SourceRecord | None = None,
    ) -> None:
        self.image, self.grid, self.workers, self.effort = image, grid, workers, effort
        self.jpegxl_effort = JPEGXL_EFFORTS[effort - 1]
        self.header = Header(
            grid, image.mode, image.bit_depth, 0.0, None, source_record=source_record
        )

    def _encode_lossless_tiles(self, chunk_type: ChunkType, samples: Samples) -> list[TileChunk]:
        def encode_tile(tile: Rectangle) -> bytes:
            return encode_lossless(
                samples[tile], self.jpegxl_effort, self.workers.threads_per_worker
            )

        codestreams = self.workers.map(encode_tile, self.grid, chunk_type.name.lower())
        return [TileChunk(chunk_type, index, data) for index, data in enumerate(codestreams)]

    @cached_property
    def _color_chunks(self) -> list[TileChunk]:
        return self._encode_lossless_tiles(ChunkType.LOSSLESS, self.image.color)

    @cached_property
    def _alpha_chunks(self) -> list[TileChunk]:
        if not self.image.has_alpha:
            return []
        return self._encode_lossless_tiles(ChunkType.ALPHA, self.image.samples[..., -1:])

    def serialize_file(
        self, header: Header, chunks: list[TileChunk], roi_map: bytes = b""
    ) -> bytes:
        """Return the bitstream with the metadata, the alpha channel and the color `chunks`."""
        tile_chunks = [*self._alpha_chunks, *chunks]
        return serialize_bitstream(header, self.image.metadata, tile_chunks, roi_map)

    def encode_lossless(self, nominal_step: float = 0.0) -> bytes:
        """Return the lossless bitstream. `nominal_step` records a request for lossy coding."""
        header = replace(self.header, nominal_step=nominal_step)
        return self.serialize_file(header, self._color_chunks)

    def may_fit_losslessly(self, max_size: int) -> bool:
        """Return False if a lossless bitstream is unlikely to fit in `max_size` bytes."""
        color = self.image.color
        sizes = self.workers.map(lambda tile: estimate_min_lossless_size(color[tile]), self.grid)
        overhead = get_metadata_size(self.image.metadata)
        overhead += sum(len(chunk.data) for chunk in self._alpha_chunks)
        # For a photograph, the first few tiles usually exceed the limit.
        return all(total <= max_size for total in accumulate(sizes, initial=float(overhead)))

    def select_smaller_bitstream(self, lossy_data: bytes, nominal_step: float) -> bytes:
        """Return `lossy_data`, unless the lossless bitstream is no larger."""
        if not self.may_fit_losslessly(len(lossy_data)):
            return lossy_data
        return min(self.encode_lossless(nominal_step), lossy_data, key=len)
