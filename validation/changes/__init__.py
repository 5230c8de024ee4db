"""List what a change moves: the same seeded calls, on the working tree and on a git revision."""
