"""Device protocols, over shared serial, VISA and network transports."""
