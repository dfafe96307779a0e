"""The metrics that the benchmark reports, including three perceptual ones."""
