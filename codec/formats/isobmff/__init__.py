"""The ISO base media file format (ISO/IEC 14496-12), and the HEIF image items built on it."""
