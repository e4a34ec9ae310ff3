"""What improves the loop IR once it is written: fusion, then simplification."""
