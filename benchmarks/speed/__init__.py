"""Time and memory of every feature beside a reference, in one run."""
