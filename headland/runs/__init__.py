"""The stored run: immutable results, named by one manifest that is replaced atomically."""
