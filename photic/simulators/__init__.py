"""Devices that speak their real wire protocols from a known truth, with injectable faults."""
