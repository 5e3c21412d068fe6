//! A finished plan, ready to run.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rldb_abi::OperatorTime;
use rldb_abi::plugin::Buffers;

use super::block::Block;
use super::pool::Pool;
use super::{Fault, Home, Label, Memory, Plan, Step, layout};
use crate::float_mode::FlushDenormals;

pub struct Program {
    steps: Vec<Step>,
    memory: Memory,
    profile: Option<Profile>,
    labels: Vec<Label>,
    /// The buffers that are the host's.
    bound: Vec<(usize, Home)>,
    _block: Block,
}

struct Profile {
    runs: u64,
    by_step: Vec<Duration>,
}

impl Program {
    pub fn new(plan: Plan, is_profiled: bool) -> Result<Program> {
        let Plan { mut buffers, mut steps, mut budget, threads, .. } = plan;
        layout::drop_unneeded_steps(&mut steps, &buffers);
        let constant_steps = layout::settle_constant_steps(&mut steps, &mut buffers);
        let placement = layout::place(&steps, &buffers);
        budget.hold(placement.computed_bytes)?;
        #[cfg(debug_assertions)]
        let sizes = buffers.iter().map(|buffer| buffer.size_bytes).collect();
        let block = Block::new(placement.size_bytes)?;
        let mut starts = Vec::with_capacity(buffers.len());
        let mut bound = Vec::new();
        for (index, (buffer, offset)) in buffers.into_iter().zip(placement.offsets).enumerate() {
            let start = block.start().wrapping_add(offset.unwrap_or(0));
            match buffer.home {
                Home::Constant(bytes) if offset.is_some() => {
                    // SAFETY: the layout gave these bytes their own place in the block.
                    unsafe { start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                }
                Home::Input(_) | Home::Output(_) => bound.push((index, buffer.home)),
                Home::Constant(_) | Home::Settled | Home::Arena => {}
            }
            starts.push(start);
        }
        let mut memory = Memory {
            starts,
            pool: None,
            #[cfg(debug_assertions)]
            sizes,
        };
        for mut planned in steps.drain(..constant_steps) {
            let _mode = FlushDenormals::enter();
            (planned.step)(&memory).map_err(|fault| explain(&planned.label, fault))?;
        }
        if steps.iter().any(|step| step.is_split) {
            memory.pool = Some(Pool::new(threads)?);
        }
        let (steps, labels): (Vec<_>, _) = steps.into_iter().map(|s| (s.step, s.label)).unzip();
        let profile =
            is_profiled.then(|| Profile { runs: 0, by_step: vec![Duration::ZERO; steps.len()] });
        Ok(Program { steps, memory, profile, labels, bound, _block: block })
    }

    /// A program with no large step uses one thread, however many it was allowed.
    pub fn threads(&self) -> usize {
        self.memory.pool.as_ref().map_or(1, Pool::threads)
    }

    pub fn bind(&mut self, buffers: &Buffers) {
        for (buffer, home) in &self.bound {
            self.memory.starts[*buffer] = match *home {
                Home::Input(index) => buffers.raw_inputs()[index].data.cast(),
                Home::Output(index) => buffers.raw_outputs()[index].data.cast(),
                Home::Constant(_) | Home::Settled | Home::Arena => continue,
            };
        }
    }

    /// # Safety
    /// The buffers of the last `bind` suit the plan's inputs and outputs, and are still valid.
    #[inline]
    pub unsafe fn run(&mut self) -> Result<()> {
        let _mode = FlushDenormals::enter();
        let result = if self.profile.is_some() { self.run_timed() } else { self.run_steps() };
        if let Some(pool) = &self.memory.pool {
            pool.rest();
        }
        result
    }

    #[inline]
    fn run_steps(&mut self) -> Result<()> {
        for (index, step) in self.steps.iter_mut().enumerate() {
            step(&self.memory).map_err(|fault| explain(&self.labels[index], fault))?;
        }
        Ok(())
    }

    #[cold]
    fn run_timed(&mut self) -> Result<()> {
        let Some(profile) = &mut self.profile else { return Ok(()) };
        for (index, step) in self.steps.iter_mut().enumerate() {
            let start = Instant::now();
            step(&self.memory).map_err(|fault| explain(&self.labels[index], fault))?;
            if profile.runs > 0 {
                profile.by_step[index] += start.elapsed();
            }
        }
        profile.runs += 1;
        Ok(())
    }

    /// The steps of one node are added up.
    pub fn profile(&self) -> Result<Vec<OperatorTime>> {
        let profile =
            self.profile.as_ref().ok_or_else(|| anyhow!("it was not loaded to profile"))?;
        ensure!(profile.runs > 1, "a profile needs at least two runs");
        let mut times: Vec<OperatorTime> = Vec::new();
        for (Label { node, op_type }, total) in self.labels.iter().zip(&profile.by_step) {
            let mean_ns = total.as_nanos() as f64 / (profile.runs - 1) as f64;
            match times.last_mut().filter(|last| last.node == *node) {
                Some(last) => {
                    last.mean_ns += mean_ns;
                    // A node's later steps may have taken on the work of the nodes after it.
                    last.op_type.clone_from(op_type);
                }
                None => {
                    times.push(OperatorTime {
                        node: node.clone(),
                        op_type: op_type.clone(),
                        mean_ns,
                    });
                }
            }
        }
        Ok(times)
    }
}

#[cold]
fn explain(label: &Label, fault: Fault) -> anyhow::Error {
    anyhow!("{} (node '{}'): {fault}", label.op_type, label.node)
}
