"""What a text costs in a model: rates, windows and images, and the calibration of a rate on a session."""
