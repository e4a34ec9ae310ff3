"""Ties in the general translation: noting them, running f again unseen, and the limit of a derivative."""
