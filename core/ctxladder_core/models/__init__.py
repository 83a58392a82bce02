"""Models, whichever agent runs them: their rates, windows and images, and the calibration of a rate on a session."""
