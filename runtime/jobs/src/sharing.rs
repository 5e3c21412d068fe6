//! Which of a command's models each `--backend` and `--backend-option` goes to.

use rldb_policy::internal::{
    BackendChoice, BackendOption, BackendOrigin, ModelFile, OpenBackend, Server,
};
use rldb_worker::{Launch, Worker};

use crate::Backends;

/// The backends of a reference and a candidate, each with its own choice.
pub fn for_pair(
    all: &Backends,
    choices: &[BackendChoice; 2],
    models: [&ModelFile; 2],
) -> [Backends; 2] {
    let only_origin = |side: usize| {
        let origins = <[_; 1]>::try_from(choices[side].origins_for(models[side]));
        origins.ok().map(|[origin]| origin)
    };
    let has_address = models.iter().any(|model| model.server().is_some_and(Server::is_for_remote));
    let mut sides = share_options(all, [only_origin(0), only_origin(1)], has_address);
    for (side, choice) in sides.iter_mut().zip(choices) {
        side.choices = vec![choice.clone()];
    }
    sides
}

/// The backends of each of several models. Where files and addresses are mixed, they share the options
/// as the two sides of a pair do. Each keeps the named backends that suit it, or else gets `auto`.
pub fn for_each(all: &Backends, locations: &[&str]) -> Vec<Backends> {
    let addresses = locations.iter().filter(|it| Server::is_remote_address(it)).count();
    if addresses == 0 || addresses == locations.len() {
        return vec![all.clone(); locations.len()];
    }
    let sides = share_options(all, [None, Some(BackendOrigin::remote())], true);
    let for_model = |location: &&str| {
        let mut own = sides[usize::from(Server::is_remote_address(location))].clone();
        own.choices.retain(|choice| match choice {
            BackendChoice::Named(name) => suits(all, &BackendOrigin::named(name), location),
            _ => true,
        });
        if own.choices.is_empty() {
            own.choices.push(BackendChoice::Auto);
        }
        own
    };
    locations.iter().map(for_model).collect()
}

#[derive(PartialEq, PartialOrd)]
enum Claim {
    None,
    IfUnclaimed,
    Full,
}

/// An option is withheld only from the side with less claim to it, so one that neither knows is
/// still an error. A side has no origin where its backend is yet to be chosen.
fn share_options(
    all: &Backends,
    origins: [Option<BackendOrigin>; 2],
    has_address: bool,
) -> [Backends; 2] {
    let opened = origins.map(|origin| peek(all, &origin.filter(|_| !all.options.is_empty())?));
    let claim = |side: usize, option: &BackendOption| match (&opened[side], &option.backend) {
        (Some(own), Some(name)) if own.answers_to(name) => Claim::Full,
        (Some(own), None) if own.knows(&option.key) => Claim::Full,
        (Some(_), _) => Claim::None,
        // `auto` chooses its backend by the options, and no local backend has the remote plugin's.
        (None, None) if !has_address => Claim::Full,
        (None, _) => Claim::IfUnclaimed,
    };
    let share = |side: usize| {
        let mut own = all.clone();
        own.options.retain(|option| claim(side, option) >= claim(1 - side, option));
        own
    };
    [share(0), share(1)]
}

/// A backend that does not open suits the files, where its error is then shown.
fn suits(all: &Backends, origin: &BackendOrigin, location: &str) -> bool {
    match location.split_once("://").filter(|_| Server::is_remote_address(location)) {
        Some((scheme, _)) => peek(all, origin)
            .is_some_and(|open| open.capabilities.url_schemes.iter().any(|own| own == scheme)),
        None => origin.name() != BackendOrigin::remote().name(),
    }
}

/// This skips the probe. A backend that does not open is reported when its model starts.
fn peek(all: &Backends, origin: &BackendOrigin) -> Option<OpenBackend<Worker>> {
    OpenBackend::start_unprobed(origin, &Launch::unscheduled(all.host.timeout)).ok()
}
