"""Extracting gain maps, depth maps and video from image files, and embedding them again."""
