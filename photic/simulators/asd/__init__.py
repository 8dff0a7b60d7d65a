"""A simulated FieldSpec over a simulated wetland."""
