"""A reader per file format. Each validates what it reads, so that no later code has to."""
