"""The C front end: from preprocessed text and clang's LLVM IR to our IR."""
