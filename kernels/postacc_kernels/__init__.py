"""Pure JAX array functions. Nothing here reads a file or knows what the numbers mean."""
