//! What an agent's two threads share: where the trainer is, and how to wait for it to come back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use rldb_wire::training::Link;
use rldb_wire::{Address, Protocol, Token};

use crate::{Event, Options};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Trainer {
    pub agent: String,
    pub options: Options,
    address: Address,
    token: Option<Token>,
    is_away: AtomicBool,
    is_closed: AtomicBool,
}

impl Trainer {
    pub fn new(options: &Options) -> Result<Trainer> {
        let address: Address = options.trainer.parse().map_err(Error::msg)?;
        ensure!(
            address.protocol != Protocol::WebSocket && address.port != 0 && address.path.is_empty(),
            "a trainer is at grpc://HOST:PORT or zmq://HOST:PORT, not {address}"
        );
        ensure!(
            (Duration::from_millis(1)..=Duration::from_secs(1 << 30)).contains(&options.timeout),
            "the time-out must be at least 1 ms, and finite"
        );
        let token = match &options.token {
            Some(text) => Some(Token::new(text)?),
            None => Token::find(None)?,
        };
        let mut id = [0; 12];
        getrandom::fill(&mut id)
            .map_err(|error| anyhow!("{error}"))
            .context("no id can be drawn")?;
        let agent = id.iter().map(|byte| format!("{byte:02x}")).collect();
        let (is_away, is_closed) = Default::default();
        Ok(Trainer { agent, options: options.clone(), address, token, is_away, is_closed })
    }

    /// It connects when it is first used, and again after each failure.
    pub fn link(&self) -> Link {
        Link::new(self.address.clone(), self.token.clone(), self.options.timeout)
    }

    pub fn say(&self, event: Event) {
        (self.options.on_event)(&event);
    }

    /// Says so when the trainer goes away or comes back.
    pub fn note<T>(&self, answer: Result<T>) -> Option<T> {
        let was_away = self.is_away.swap(answer.is_err(), Ordering::Relaxed);
        match &answer {
            _ if self.is_closed() => {}
            Err(error) if !was_away => {
                self.say(Event::Unreachable { reason: format!("{error:#}") })
            }
            Ok(_) if was_away => self.say(Event::Reconnected),
            _ => {}
        }
        answer.ok()
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }
}

/// Longer after each of `failures` in a row, and uneven, so that agents do not all return at once.
pub fn pause(failures: u32) -> Duration {
    let longest = (FIRST_PAUSE * (1 << failures.min(10))).min(LONGEST_PAUSE);
    longest.mul_f64(0.5 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 2.0)
}
