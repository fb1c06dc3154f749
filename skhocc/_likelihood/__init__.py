"""A state-space model with process and measurement noise, fitted by Fisher scoring on its innovations."""
