"""The ac-s and the ship's instruments beside it."""
