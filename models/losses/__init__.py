"""Training objectives and differentiable distortions."""
