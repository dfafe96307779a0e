"""RaDOGAGA on plain vectors: autoencoders, their priors, and anomaly detectors."""
