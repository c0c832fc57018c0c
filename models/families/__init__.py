"""The emissions that a user can write in a model."""
