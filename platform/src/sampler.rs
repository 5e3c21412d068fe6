//! Reads all sensors once, without waiting long for any.
//!
//! One thread reads them in turn. If it sticks at one, another takes over the rest. From then on
//! that sensor is read on the side, and its readings join whichever sample is being taken.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::patience::{Shared, detach};
use crate::reading::Sample;

const PATIENCE: Duration = Duration::from_millis(300);
/// A reading that took longer than this belongs to no known time.
const STALE: Duration = Duration::from_secs(1);

pub(crate) type Read = Box<dyn FnMut(&mut Sample) -> Option<()> + Send>;

pub(crate) struct Sensor {
    label: String,
    /// With the time of its last reading. It stays locked for as long as a read hangs.
    read: Mutex<(Read, Instant)>,
    is_slow: AtomicBool,
}

impl Sensor {
    pub fn new(label: String, read: Read) -> Sensor {
        Sensor { label, read: Mutex::new((read, Instant::now())), is_slow: false.into() }
    }

    fn read_into(&self, pass: &Shared<Pass>) {
        let Ok(mut state) = self.read.try_lock() else { return };
        let (began, mut own) = (Instant::now(), Sample::default());
        (state.0)(&mut own);
        let span_s = (began - std::mem::replace(&mut state.1, began)).as_secs_f64();
        self.is_slow.store(began.elapsed() > PATIENCE, Ordering::Relaxed);
        if began.elapsed() < STALE {
            let sample = &mut pass.lock().sample;
            for reading in own.readings {
                let span_s = if reading.span_s > 0.0 { reading.span_s } else { span_s };
                sample.put_over(reading.quantity, &reading.name, reading.value, span_s);
            }
        } else {
            state.1 = Instant::now();
        }
    }
}

#[derive(Default)]
struct Pass {
    /// Which thread is in charge.
    reader: u64,
    /// The sensor that it is at.
    place: usize,
    sample: Sample,
}

pub struct Sampler {
    sensors: Arc<Vec<Sensor>>,
    pass: Arc<Shared<Pass>>,
    began: Instant,
}

impl Sampler {
    pub(crate) fn new(sensors: Vec<Sensor>) -> Sampler {
        Sampler { sensors: sensors.into(), pass: Arc::default(), began: Instant::now() }
    }

    pub fn sample(&mut self) -> Sample {
        let mut from = 0;
        while from < self.sensors.len() && self.start_reader(from) {
            let Some(stuck) = self.wait_for_reader(from) else { break };
            self.sensors[stuck].is_slow.store(true, Ordering::Relaxed);
            from = stuck + 1;
        }
        let mut sample = std::mem::take(&mut self.pass.lock().sample);
        sample.elapsed_s = self.began.elapsed().as_secs_f64();
        sample.add_up_rails();
        sample
    }

    /// Says which sensors are not answering, if any.
    pub fn silence_warning(&self) -> Option<String> {
        let slow = self.sensors.iter().filter(|sensor| sensor.is_slow.load(Ordering::Relaxed));
        let labels: Vec<&str> = slow.map(|sensor| sensor.label.as_str()).collect();
        let labels = Some(labels.join(", ")).filter(|labels| !labels.is_empty())?;
        Some(format!("readings are missing from sensors that are slow or hang: {labels}"))
    }

    fn start_reader(&self, from: usize) -> bool {
        let (sensors, pass) = (Arc::clone(&self.sensors), Arc::clone(&self.pass));
        let reader = {
            let mut pass = pass.lock();
            pass.reader += 1;
            pass.place = from;
            pass.reader
        };
        detach(Box::new(move || {
            for (place, sensor) in sensors.iter().enumerate().skip(from) {
                if !sensor.is_slow.load(Ordering::Relaxed) {
                    sensor.read_into(&pass);
                } else if sensor.read.try_lock().is_ok() {
                    let (sensors, pass) = (Arc::clone(&sensors), Arc::clone(&pass));
                    detach(Box::new(move || sensors[place].read_into(&pass)));
                }
                let mut pass = pass.lock();
                if pass.reader != reader {
                    return;
                }
                pass.place = place + 1;
            }
            pass.notify();
        }))
    }

    /// Returns the sensor that it is stuck at, if it does not finish.
    fn wait_for_reader(&self, mut place: usize) -> Option<usize> {
        let count = self.sensors.len();
        loop {
            let pass = self.pass.wait(PATIENCE, &|pass| pass.place == count);
            if pass.place == count {
                return None;
            }
            if std::mem::replace(&mut place, pass.place) == pass.place {
                return Some(place);
            }
        }
    }
}
