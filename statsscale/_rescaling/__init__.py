"""`Rescaling`: the public face of a conversion, taken from a fit or from a bare design."""
