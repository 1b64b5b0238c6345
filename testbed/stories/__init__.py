"""Generated word problems, and a tiny real model that can learn them."""
