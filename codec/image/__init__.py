"""Images in memory: samples, metadata and color conversion."""
