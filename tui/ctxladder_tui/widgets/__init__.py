"""The parts that screens are made of. They draw values; they compare no threshold and sum no tokens."""
