//! Which side of a comparison each `--backend-option` goes to.

use rldb_abi::host::knows_option;
use rldb_engine::{REMOTE, Source, search_path};

use crate::open_backend::OpenBackend;
use crate::{BackendOption, Backends, Choice};

#[derive(PartialEq, PartialOrd)]
enum Claim {
    None,
    IfUnclaimed,
    Full,
}

/// An option is withheld only from the side with less claim to it, so one that neither knows is
/// still an error.
pub fn share_out(all: &Backends, choices: &[Choice; 2], is_remote: [bool; 2]) -> [Backends; 2] {
    let open = |side: usize| {
        all.options.first()?;
        let name = match &choices[side] {
            Choice::Named(name) => name,
            _ => is_remote[side].then_some(REMOTE)?,
        };
        let source = Source::named(name, &Source::discover(&search_path()));
        // This skips the probe. A backend that does not open is reported when its side starts.
        let open = OpenBackend::start_unprobed(&source, all.timeout).ok()?;
        Some((open.abilities, source.name()))
    };
    let opened = [open(0), open(1)];
    let claim = |side: usize, option: &BackendOption| match (&opened[side], &option.backend) {
        (Some((own, file)), Some(name)) if *name == own.name || name == file => Claim::Full,
        (Some((own, _)), None) if knows_option(&own.option_keys, &option.key) => Claim::Full,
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
