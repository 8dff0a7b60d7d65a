"""The ASD spectroradiometer: the live instrument and the jobs on its files."""
