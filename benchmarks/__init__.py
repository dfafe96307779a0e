"""Measurements against other codecs."""
