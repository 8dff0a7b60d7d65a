"""Line scans: frames in, a depth profile and maps out."""
