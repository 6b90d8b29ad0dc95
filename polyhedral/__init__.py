"""The proof: dependences, guards and footprints."""
