"""Write checked forms as Python modules: for `verify`, or to stand alone."""
