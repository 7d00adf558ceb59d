//! Tables of input and output.
