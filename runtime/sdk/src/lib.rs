//! `librldb`: the functions of `include/rldb.h`, which is its manual.
