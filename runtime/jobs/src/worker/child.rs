//! The worker's own end: it serves requests until its parent hangs up.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rldb_abi::LoadRequest;
use rldb_abi::host::{Backend, Model};
use rldb_engine::{Policy, Source, Wiring};
use rldb_measure::{Feed, Length, Monotonic, Pace, Rig, clock_overhead_ns};
use rldb_platform::{Scheduling, Unscheduled};
use rldb_record::{OperatorTime, fill};

use super::protocol::{self, Attachments, Described, Opened, Reply, Request};
use super::rolling::Rolling;
use super::timing;

/// How often long work says that it is alive.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(100);

pub fn serve() -> ! {
    let status = match take_socket() {
        Ok(socket) => {
            State { socket, opened: None, model: None, rig: None, rolling: Rolling::default() }
                .serve();
            0
        }
        Err(_) => 2,
    };
    // SAFETY: `_exit` only ends the process. It skips exit handlers, where GPU runtimes crash.
    unsafe { libc::_exit(status) }
}

/// Moves the socket off standard input, where a backend or its children could read from it.
fn take_socket() -> Result<UnixStream> {
    let socket = std::io::stdin().as_fd().try_clone_to_owned()?;
    let nothing = File::open("/dev/null")?;
    // SAFETY: neither call takes a pointer, and nothing of ours owns descriptor 0.
    unsafe {
        libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
    }
    Ok(socket.into())
}

struct State {
    socket: UnixStream,
    opened: Option<(Backend, Unscheduled)>,
    model: Option<Model>,
    rig: Option<Rig>,
    rolling: Rolling,
}

impl State {
    fn serve(mut self) {
        while let Ok((request, attached)) = protocol::receive(&self.socket) {
            let mut attachments = Vec::new();
            let reply = self.handle(request, attached, &mut attachments);
            let reply = reply.unwrap_or_else(|error| Reply::Failed(format!("{error:#}")));
            let attachments: Vec<&[u8]> = attachments.iter().map(Vec::as_slice).collect();
            if protocol::send(&self.socket, &reply, &attachments).is_err() {
                return;
            }
        }
    }

    fn handle(
        &mut self,
        request: Request,
        attached: Attachments,
        out: &mut Attachments,
    ) -> Result<Reply> {
        let began = Instant::now();
        let elapsed_ns = || began.elapsed().as_nanos() as u64;
        let progress = |stage: &str, fraction: Option<f64>| {
            let share = fraction.map_or(String::new(), |done| format!(" {:.0}%", done * 100.0));
            let _ =
                protocol::send(&self.socket, &Reply::Working(Some(format!("{stage}{share}"))), &[]);
        };
        let request_for = |location, batch_size, options| {
            let mut request = LoadRequest::new(location);
            (request.graph, request.progress) = (attached.first().map(Vec::as_slice), &progress);
            (request.batch_size, request.options) = (batch_size, options);
            request
        };
        Ok(match request {
            Request::Open { name, path, cpus, priority, lock_memory, is_to_run } => {
                // First, so that the backend's own threads inherit it.
                let unscheduled = Scheduling { cpus, priority, lock_memory }.apply()?;
                let backend = Source::from_parts(name, path).open()?;
                let version = if is_to_run { backend.probe()? } else { String::new() };
                self.opened = Some((backend, unscheduled));
                Reply::Opened(describe_backend(&backend, version, elapsed_ns()))
            }
            Request::Load { location, batch_size, threads, options, profile } => {
                (self.model, self.rig) = (None, None);
                let (backend, _) = self.opened.context("no backend is open")?;
                let mut request = request_for(location, batch_size, options);
                (request.threads, request.profile) = (threads, profile);
                let model = self.model.insert(backend.load(&request)?);
                Reply::Loaded {
                    ns: elapsed_ns(),
                    inputs: model.inputs().iter().map(Described::new).collect(),
                    outputs: model.outputs().iter().map(Described::new).collect(),
                    settings: model.settings()?,
                }
            }
            Request::Compile { location, batch_size, max_batch_size, options } => {
                let (backend, _) = self.opened.context("no backend is open")?;
                let compiled =
                    backend.compile(&request_for(location, batch_size, options), max_batch_size)?;
                out.push(compiled.bytes);
                let (inputs, outputs) = (Vec::new(), Vec::new());
                Reply::Loaded { inputs, outputs, settings: compiled.settings, ns: elapsed_ns() }
            }
            Request::Bind { states, starts, actions } => {
                let model = self.model.take().context("no model is loaded")?;
                self.rig = Some(Rig::new(Policy::new(model, Wiring { states, starts, actions })?));
                Reply::Done { ns: elapsed_ns() }
            }
            Request::OpenEnvironments { setup, count } => self.rolling.open(*setup, count)?,
            Request::Begin { schedule, driver } => {
                self.rolling.begin(schedule, driver, self.rig.take().map(|rig| rig.policy))?
            }
            Request::Play { end } => self.rolling.play(end, out)?,
            request => self.run(request, attached, out)?,
        })
    }

    fn run(
        &mut self,
        request: Request,
        attached: Attachments,
        out: &mut Attachments,
    ) -> Result<Reply> {
        let (rig, (_, unscheduled)) =
            self.rig.as_mut().zip(self.opened).context("no model is bound")?;
        Ok(match request {
            Request::Call { fed, resets } => {
                *out = call(&mut rig.policy, &fed, &attached, &resets, &self.socket)?;
                Reply::Done { ns: 0 }
            }
            Request::Supply { fed, scores } => {
                rig.watch_scores(scores);
                rig.set_feeds(
                    fed.into_iter().zip(attached).map(|(i, values)| Feed::new(i, values)).collect(),
                );
                Reply::Done { ns: 0 }
            }
            Request::WarmUp { runs } => {
                Reply::Done { ns: timing::warm_up(rig, runs, &self.socket)? }
            }
            Request::Time { rewarm_runs, runs, ns } => {
                let (samples_ns, done) = timing::time(rig, rewarm_runs, Length { runs, ns })?;
                out.push(bytemuck::cast_slice(&samples_ns).to_vec());
                Reply::Done { ns: done.ns }
            }
            Request::Pace { rate_hz, ticks, give_up_after_ns } => {
                timing::pace(
                    rig,
                    Pace { rate_hz, ticks, give_up_after_ns },
                    &self.socket,
                    unscheduled,
                )?;
                Reply::Done { ns: 0 }
            }
            Request::Counts => Reply::Counts {
                non_finite_runs: rig.non_finite_runs(),
                phases_ns: rig.mean_phases_ns().map(|(phase, ns)| (phase.to_owned(), ns)).collect(),
                clock_overhead_ns: clock_overhead_ns(&Monotonic),
            },
            Request::Profile => {
                let times = rig.policy.session_mut().profile()?.into_iter().map(|time| {
                    fill!(OperatorTime {
                        node: time.node,
                        op_type: time.op_type,
                        mean_ms: time.mean_ns / 1e6
                    })
                });
                Reply::Profile(times.collect())
            }
            _ => bail!("not a run"),
        })
    }
}

fn describe_backend(backend: &Backend, version: String, start_ns: u64) -> Opened {
    let capabilities = backend.capabilities();
    Opened {
        name: capabilities.name,
        version,
        file_suffixes: capabilities.file_suffixes,
        url_schemes: capabilities.url_schemes,
        precisions: capabilities.precisions,
        option_keys: capabilities.option_keys,
        graph_edits: capabilities.graph_edits,
        can_profile: capabilities.can_profile,
        can_compile: capabilities.can_compile,
        start_ns,
    }
}

/// Returns each output's values from all the calls, end to end.
fn call(
    policy: &mut Policy,
    fed: &[usize],
    values: &Attachments,
    resets: &[bool],
    socket: &UnixStream,
) -> Result<Attachments> {
    let mut outputs = vec![Vec::new(); policy.session().model().outputs().len()];
    let mut last_sign = Instant::now();
    for (step, &reset) in resets.iter().enumerate() {
        if reset {
            policy.reset()?;
        }
        for (&index, values) in fed.iter().zip(values) {
            let input = policy.session_mut().input_mut(index);
            input.copy_from_slice(&values[step * input.len()..][..input.len()]);
        }
        policy.act()?;
        for (index, collected) in outputs.iter_mut().enumerate() {
            collected.extend_from_slice(policy.session().output(index));
        }
        if last_sign.elapsed() > HEARTBEAT {
            protocol::send(socket, &Reply::Working(None), &[])?;
            last_sign = Instant::now();
        }
    }
    Ok(outputs)
}
