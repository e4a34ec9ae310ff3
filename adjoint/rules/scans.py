"""Running sums and products, differences and signals."""
