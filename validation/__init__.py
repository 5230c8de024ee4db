"""What produces every figure that the docs publish."""
