"""From sweep files to finished runs, on this machine or through W&B's agents."""
