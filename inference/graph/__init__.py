"""The PyTensor Ops and the PyMC model."""
