"""The coding tools that the encoder and the decoder share."""
