"""Kernel terms with named parameters. `base` has their interface, and they add with `+`."""
