"""The network, its training and its export. Most of this needs the train extra."""
