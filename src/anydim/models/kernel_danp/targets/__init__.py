"""What is predicted. `Numbers` and `Classes` share the interface `base.Target`."""
