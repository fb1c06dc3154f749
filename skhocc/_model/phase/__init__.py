"""Networks of oscillators, seen through their phases."""
