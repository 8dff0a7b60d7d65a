"""The ac-s: counts to a and c, and their corrections."""
