"""Policy back ends."""
