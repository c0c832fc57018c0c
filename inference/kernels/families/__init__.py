"""Each family's compiled stages. A module here is compiled only when a model needs it."""
