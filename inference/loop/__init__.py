"""Operators in closed loop: simulation, and the measures of manual control."""
