"""From a trained run and footage to poses, tracks and time budgets."""
