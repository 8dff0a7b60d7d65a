"""Configuration, supervision, storage, publishing and control. Knows no instrument by name."""
