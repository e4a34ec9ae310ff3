"""The lowering of each library function to scalar loops."""
