"""The C library that built programs link, and the Python that builds it."""
