"""The transforms and the entropy model."""
