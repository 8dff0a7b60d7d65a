"""Bytes to arrays and back: tables, instrument files, the journal and HDF5."""
