"""Facts about IR: kinds of results, activity, liveness and aliasing."""
