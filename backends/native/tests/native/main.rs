//! The backend through its C table, on each instruction set that this CPU has.

mod c_host;
mod guarantees;
mod harness;
mod layers;
mod net;
mod operators;
mod precision;
mod random_graphs;
mod refusals;
