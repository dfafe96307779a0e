"""Constants of the bitstream format that other packages share. This module imports nothing."""

MAGIC = b"\x89RDC"
SUFFIX = ".rdc"
VERSION = 2  # What the encoder writes. The decoder reads every version up to it.
HASH_BYTES = 8  # Length of the SHA-256 prefix that identifies a model file.
# The stored rate condition is the network's input (-1 to 1) times this. With a coarser scale, the
# file size would have discontinuities larger than rate control's tolerance.
RATE_CONDITION_SCALE = 256
