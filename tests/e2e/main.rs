//! The real programs, run as a user runs them.

mod backends;
mod benchmark;
mod calibrate;
mod compare;
mod evaluate;
mod export;
mod infer;
mod inspect;
mod model_files;
mod monitor;
mod output;
mod pictures;
mod quantize;
mod reference_data;
mod regressions;
mod remote;
mod report;
mod report_answers;
mod sampling;
mod signals;
mod training_logs;
mod tune;
mod verify;
mod watch;
mod zoo;
