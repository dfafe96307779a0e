"""The SOAP optimizer and its schedule."""
