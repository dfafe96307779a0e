"""The container format, without any decoding of samples."""
