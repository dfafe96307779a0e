"""Conversion between a network and a model file."""
