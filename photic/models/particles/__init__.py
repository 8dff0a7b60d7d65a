"""Particle classifiers: fitting, running, and turning their counts into shares."""
