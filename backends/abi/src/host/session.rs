//! A model with its memory bound, ready to run.

use std::ffi::{CStr, c_char, c_void};

use super::Model;
use crate::raw::string_from;
use crate::{Buffer, Error, OperatorTime, Result, TensorInfo};

pub struct Session {
    // First, so that the backend lets go of the buffers before they are freed.
    model: Model,
    inputs: Vec<Buffer>,
    outputs: Vec<Buffer>,
}

impl Session {
    pub(super) fn new(model: Model) -> Result<Session> {
        let allocate = |tensors: &[TensorInfo]| -> Result<Vec<Buffer>> {
            tensors.iter().map(|info| Buffer::zeroed(info.size_bytes())).collect()
        };
        let (inputs, outputs) = (allocate(model.inputs())?, allocate(model.outputs())?);
        let session = Session { model, inputs, outputs };
        let inputs: Vec<_> = session.inputs.iter().map(Buffer::as_raw).collect();
        let outputs: Vec<_> = session.outputs.iter().map(Buffer::as_raw).collect();
        let Model { backend, handle, .. } = &session.model;
        // SAFETY: the buffers are separate, aligned, never move, and outlive the model.
        unsafe {
            backend.check((backend.bind)(
                *handle,
                inputs.as_ptr(),
                inputs.len(),
                outputs.as_ptr(),
                outputs.len(),
            ))?;
        }
        Ok(session)
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    #[inline]
    pub fn input(&self, index: usize) -> &[u8] {
        &self.inputs[index]
    }

    #[inline]
    pub fn input_mut(&mut self, index: usize) -> &mut [u8] {
        &mut self.inputs[index]
    }

    #[inline]
    pub fn output(&self, index: usize) -> &[u8] {
        &self.outputs[index]
    }

    /// Carries recurrent state to the next run. Panics unless the two tensors have one size.
    #[inline]
    pub fn feed_back(&mut self, output: usize, input: usize) {
        self.inputs[input].copy_from_slice(&self.outputs[output]);
    }

    #[inline]
    pub fn run(&mut self) -> Result<()> {
        let Model { backend, handle, .. } = &self.model;
        // SAFETY: the model is bound, and `&mut self` means that no buffer is borrowed.
        unsafe { backend.check((backend.run)(*handle)) }
    }

    /// Whether the backend says, by having `reset`, that it keeps state to itself.
    pub fn hides_state(&self) -> bool {
        self.model.backend.table.reset.is_some()
    }

    /// Clears the state that the backend keeps to itself, if it has any.
    pub fn reset(&mut self) -> Result<()> {
        let Model { backend, handle, .. } = &self.model;
        // SAFETY: the handle is live.
        backend.table.reset.map_or(Ok(()), |reset| unsafe { backend.check(reset(*handle)) })
    }

    /// For a model that was loaded with `profile` set, and has run at least twice.
    pub fn profile(&mut self) -> Result<Vec<OperatorTime>> {
        unsafe extern "C" fn collect(
            times: *mut c_void,
            node: *const c_char,
            op_type: *const c_char,
            mean_ns: f64,
        ) {
            // SAFETY: the context is the vector below, and the strings end in NUL.
            unsafe {
                let (node, op_type) = (string_from(node), string_from(op_type));
                (*times.cast::<Vec<OperatorTime>>()).push(OperatorTime { node, op_type, mean_ns });
            }
        }
        let Model { backend, handle, .. } = &self.model;
        let unable = || Error::new("this backend cannot time its operators");
        let profile = backend.table.profile.ok_or_else(unable)?;
        let mut times: Vec<OperatorTime> = Vec::new();
        // SAFETY: the handle is live, and `times` outlives the call.
        unsafe { backend.check(profile(*handle, collect, (&raw mut times).cast())) }?;
        Ok(times)
    }

    /// Reports each phase of the last run in nanoseconds, if the backend knows them.
    pub fn split_time(&self, mut report: &mut dyn FnMut(&CStr, u64)) -> Result<()> {
        unsafe extern "C" fn forward(report: *mut c_void, phase: *const c_char, ns: u64) {
            // SAFETY: the context is the reference below, and `phase` ends in NUL.
            unsafe { (*report.cast::<&mut dyn FnMut(&CStr, u64)>())(CStr::from_ptr(phase), ns) }
        }
        let Model { backend, handle, .. } = &self.model;
        let Some(split_time) = backend.table.split_time else { return Ok(()) };
        // SAFETY: the handle is live, and `report` outlives the call.
        unsafe { backend.check(split_time(*handle, forward, (&raw mut report).cast())) }
    }
}
