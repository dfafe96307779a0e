"""The web gallery of `rdcodec view`."""
