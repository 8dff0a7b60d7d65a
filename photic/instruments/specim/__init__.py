"""Specim line scanners: the live instrument, and the jobs on recorded scans."""
