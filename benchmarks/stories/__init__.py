"""Generated word problems, and a real policy that is small enough to evolve on a CPU."""
