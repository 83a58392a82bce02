"""Token estimates: the weight of a text, a model's rates, and their calibration on a session."""
