"""The structured IR, its printer, its verifier and general passes."""
