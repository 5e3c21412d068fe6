//! The one owner of "a policy": it opens a file, settles the tensors' roles, chooses and loads a
//! backend, carries the state, and chooses the action.

mod backend;
mod bound;
mod choice;
mod chunk;
mod codes;
mod difference;
mod file;
#[doc(hidden)]
pub mod internal;
mod noise;
mod observations;
mod policy;
mod rows;
mod space;
