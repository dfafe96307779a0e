"""The encoder's decisions: symbols, rate control and the error bound."""
