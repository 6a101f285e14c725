"""The cases. A module with a `MACHINE` and `CASES` to run on it is one boot of the guest."""
