"""What `lossproof export` writes: a module and its tests, neither of which needs lossproof."""
