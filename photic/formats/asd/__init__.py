"""The files of ASD spectroradiometers, and the tables that go with them."""
