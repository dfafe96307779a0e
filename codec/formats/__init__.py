"""Image files: one module for each format, and the metadata structures that formats share.

A format's module has `read_image(file, max_pixels)`, which returns the samples as stored with the
orientation in the EXIF metadata, and `write_image(image, file, quality)`.
"""
