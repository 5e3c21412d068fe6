//! Where backends come from.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rldb_abi::host::Backend;
use rldb_abi::raw;

type Constructor = fn() -> rldb_abi::Result<Backend>;

const BUILT_IN: &[(&str, Constructor)] = &[("native", Backend::built_in::<rldb_native::Native>)];

/// The plugins that come with rldb, which are worth a mention when they are missing.
const SHIPPED: &[&str] = &["ort", "tract", TENSORRT, REMOTE];

/// It ships as source, to be compiled against the device's own TensorRT.
pub const TENSORRT: &str = "tensorrt";
pub const REMOTE: &str = "remote";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    BuiltIn(String),
    Plugin(PathBuf),
    /// A name that no file answers to. Opening it says where the search went.
    Missing(String),
}

/// `RLDB_PLUGIN_PATH`, the executable's folder, and `../lib/rldb` from there. The current folder
/// is in it only if the variable names it; an empty entry does not.
pub fn search_path() -> Vec<PathBuf> {
    let listed = env::var_os("RLDB_PLUGIN_PATH").unwrap_or_default();
    let listed = env::split_paths(&listed).filter_map(|folder| std::path::absolute(folder).ok());
    let executable = env::current_exe().unwrap_or_default();
    let installed = executable.ancestors().nth(2).map(|prefix| prefix.join("lib/rldb"));
    listed.chain(executable.parent().map(Path::to_owned)).chain(installed).collect()
}

/// In a package, the script that compiles the TensorRT plugin.
pub fn tensorrt_build_script() -> Option<PathBuf> {
    let executable = env::current_exe().ok()?;
    let script = executable.ancestors().nth(2)?.join("share/rldb/tensorrt/build.sh");
    script.is_file().then_some(script)
}

fn plugin_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_prefix("librldb_")?.strip_suffix(".so")
}

impl Source {
    /// Every backend in order of preference: those built in, then each folder's plugins by name.
    /// The first of a name hides the others.
    pub fn discover(folders: &[PathBuf]) -> Vec<Source> {
        let mut sources: Vec<_> =
            BUILT_IN.iter().map(|(name, _)| Source::BuiltIn((*name).into())).collect();
        for folder in folders {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            let mut plugins: Vec<PathBuf> = Vec::new();
            for path in entries.map(|entry| entry.path()).filter(|path| plugin_name(path).is_some())
            {
                plugins.insert(plugins.partition_point(|other| *other < path), path);
            }
            sources.extend(plugins.into_iter().map(Source::Plugin));
        }
        sources.extend(SHIPPED.iter().map(|&name| Source::Missing(name.to_owned())));
        let mut names = HashSet::new();
        sources.retain(|source| names.insert(source.name()));
        sources
    }

    /// What the user meant by a name or a path.
    pub fn named(text: &str, discovered: &[Source]) -> Source {
        if text.contains('/') || text.ends_with(".so") {
            // A bare file name would send the loader through the system's folders.
            return Source::Plugin(std::path::absolute(text).unwrap_or_else(|_| text.into()));
        }
        let found = discovered.iter().find(|source| source.name() == text);
        found.cloned().unwrap_or_else(|| Source::Missing(text.to_owned()))
    }

    /// The inverse of [`Source::name`] and [`Source::path`].
    pub fn from_parts(name: String, path: Option<PathBuf>) -> Source {
        match path {
            Some(path) => Source::Plugin(path),
            None if BUILT_IN.iter().any(|(built_in, _)| *built_in == name) => Source::BuiltIn(name),
            None => Source::Missing(name),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Source::BuiltIn(name) | Source::Missing(name) => name.clone(),
            Source::Plugin(path) => {
                plugin_name(path).map_or_else(|| path.display().to_string(), String::from)
            }
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Source::Plugin(path) => Some(path),
            _ => None,
        }
    }

    /// Runs a plugin's code in this process, where it stays for good.
    pub fn open(&self) -> Result<Backend> {
        if let Source::BuiltIn(name) = self {
            let found = BUILT_IN.iter().find(|(built_in, _)| built_in == name);
            return Ok(found.with_context(|| format!("'{name}' is not built in"))?.1()?);
        }
        ensure!(
            !cfg!(target_feature = "crt-static"),
            "this rldb is fully static, so it has only the native backend and cannot load \
             plugins; use the package without 'static' in its name, or the usual build"
        );
        match self.path() {
            Some(path) => open_plugin(path),
            None => bail!(not_found(&self.name())),
        }
    }
}

fn not_found(name: &str) -> String {
    let folders = search_path();
    let searched: Vec<String> = folders.iter().map(|folder| folder.display().to_string()).collect();
    let remedy = if name == TENSORRT && tensorrt_build_script().is_some() {
        "on a machine that has TensorRT, compile it with `rldb install tensorrt`".to_owned()
    } else if SHIPPED.contains(&name) {
        format!("build it with `scripts/build {name}`, or add its folder to RLDB_PLUGIN_PATH")
    } else {
        "`rldb info` lists the backends, and RLDB_PLUGIN_PATH adds folders".to_owned()
    };
    format!("librldb_{name}.so is not in {}; {remedy}", searched.join(" or "))
}

fn open_plugin(path: &Path) -> Result<Backend> {
    let shown = path.display();
    ensure!(path.is_file(), "there is no file {shown}; check the path");
    // SAFETY: loading runs the initialisers of a library that the user installed or named.
    let library = unsafe { libloading::Library::new(path) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or(error.to_string(), |e| e.to_string());
        anyhow!("the plugin does not load ({cause}); install what it needs, or build it here")
    })?;
    let library = Box::leak(Box::new(library));
    // SAFETY: the header gives the symbol this type, and the library is never unloaded.
    unsafe {
        let entry = library.get::<raw::EntryFn>(raw::ENTRY_SYMBOL).map_err(|_| {
            anyhow!("{shown} is not an rldb backend: it must export {:?}", raw::ENTRY_SYMBOL)
        })?;
        Backend::from_table(entry()).with_context(|| format!("{shown} cannot be used"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_folder_hides_a_plugin_of_the_same_name() {
        let (first, second) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for file in ["librldb_ort.so", "libother.so"] {
            std::fs::write(first.path().join(file), "").unwrap();
            std::fs::write(second.path().join(file), "").unwrap();
        }
        let found = Source::discover(&[first.path().to_owned(), second.path().to_owned()]);
        let mut expected = vec![Source::Plugin(first.path().join("librldb_ort.so"))];
        expected.extend(["tract", TENSORRT, REMOTE].map(|name| Source::Missing(name.into())));
        assert_eq!(found[BUILT_IN.len()..], expected);
    }
}
