"""Measurements of a model on one image: bit allocation, latents, isometry and uncertainty."""
