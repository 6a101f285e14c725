"""Each file has a function `case`, which takes the lab and yields claims."""
