"""One module for each boot of the guest: its `MACHINE`, and the `CASES` to run on it."""
