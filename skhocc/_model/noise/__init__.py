"""The noise that drives a network: its intensity Q as a function of the state."""
