"""Compiled code. Sizes are read at run time, so one compilation serves every model and every data set."""
