"""The ac-s: packets, device files and recordings."""
