//! Which side of a comparison each `--backend-option` goes to.

use rldb_policy::internal::{BackendChoice, BackendOption, ModelFile, OpenBackend, Server};
use rldb_worker::{Launch, Worker};

use crate::Backends;

#[derive(PartialEq, PartialOrd)]
enum Claim {
    None,
    IfUnclaimed,
    Full,
}

/// An option is withheld only from the side with less claim to it, so one that neither knows is
/// still an error.
pub fn share_out(
    all: &Backends,
    choices: &[BackendChoice; 2],
    models: [&ModelFile; 2],
) -> [Backends; 2] {
    let is_remote = models.map(|model| model.server().is_some_and(Server::is_for_remote));
    let open = |side: usize| {
        all.options.first()?;
        let [origin] = &choices[side].origins_for(models[side])[..] else { return None };
        // This skips the probe. A backend that does not open is reported when its side starts.
        OpenBackend::<Worker>::start_unprobed(origin, &Launch::unscheduled(all.host.timeout)).ok()
    };
    let opened = [open(0), open(1)];
    let claim = |side: usize, option: &BackendOption| match (&opened[side], &option.backend) {
        (Some(own), Some(name)) if own.answers_to(name) => Claim::Full,
        (Some(own), None) if own.knows(&option.key) => Claim::Full,
        (Some(_), _) => Claim::None,
        // `auto` chooses its backend by the options.
        (None, None) if !is_remote[1 - side] => Claim::Full,
        (None, _) => Claim::IfUnclaimed,
    };
    let share = |side: usize| {
        let mut own = Backends { choices: vec![choices[side].clone()], ..all.clone() };
        own.options.retain(|option| claim(side, option) >= claim(1 - side, option));
        own
    };
    [share(0), share(1)]
}
