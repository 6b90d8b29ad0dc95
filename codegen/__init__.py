"""Host C and kernels, printed from plans."""
