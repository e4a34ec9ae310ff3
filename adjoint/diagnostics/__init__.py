"""What `check_grads`, `explain` and `source` measure and show. No derivative depends on any of it."""
