"""What `experiments.dataset` finds in a data set, and what it writes."""
