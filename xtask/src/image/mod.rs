//! The images: the controllers', and those that tests need. None has a base, and none needs Docker.

mod oci;
mod push;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use self::{
    oci::{Contents, Entry},
    push::Destination,
};
use crate::{
    cargo,
    checksum::sha256,
    command::{CommandExt, step},
    platform::Platform,
    programs,
    workspace::{self, file_name, lock, read, root, write},
};

/// Serves as the pause image and as a workload.
pub const BUSYBOX: &str = "localhost/trimtab/busybox:latest";

const CA_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];

/// The most that a release image may weigh.
const LARGEST: u64 = 8 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// Only these controllers
    controllers: Vec<String>,
    /// Pushes each image as REGISTRY/CONTROLLER:TAG, and prints the kustomize overlay and the Helm values that name
    /// them. Needs skopeo, which uses your `docker login`
    #[arg(long, value_name = "REGISTRY", value_parser = push::parse_registry)]
    push: Option<String>,
    /// The tag to push
    #[arg(long, default_value = env!("CARGO_PKG_VERSION"), value_parser = push::parse_tag, requires = "push")]
    tag: String,
    /// Pushes to a registry that has no TLS, or a certificate that this machine does not trust
    #[arg(long, requires = "push")]
    insecure: bool,
    /// The nodes' processors [default: both with --push, else this machine's]
    #[arg(long, value_delimiter = ',')]
    platform: Vec<Platform>,
    /// Packs a debug build with this machine's libraries, as tests do: seconds in place of minutes
    #[arg(long)]
    debug: bool,
}

impl Options {
    fn platforms(&self) -> BTreeSet<Platform> {
        match (&self.platform[..], &self.push) {
            ([], None) => [Platform::HOST].into(),
            ([], Some(_)) => [Platform::Amd64, Platform::Arm64].into(),
            (chosen, _) => chosen.iter().copied().collect(),
        }
    }

    fn destination(&self) -> Result<Option<Destination<'_>>> {
        let Some(registry) = &self.push else { return Ok(None) };
        let skopeo = programs::installed("skopeo").context("--push needs `skopeo`; install the package skopeo")?;
        Ok(Some(Destination { skopeo, registry, tag: &self.tag, insecure: self.insecure }))
    }
}

/// An archive on disk.
pub struct Image {
    pub archive: PathBuf,
    /// Changes whenever the contents do.
    pub stamp: String,
}

pub fn run(options: &Options) -> Result<()> {
    let find = |name: &String| workspace::select("controller", Some(name), workspace::controllers());
    let chosen = options.controllers.iter().map(find).collect::<Result<Vec<_>>>()?.concat();
    let names = if chosen.is_empty() { workspace::controllers() } else { chosen };
    ensure!(!names.is_empty(), "deploy/ holds no controller");
    let (destination, platforms) = (options.destination()?, options.platforms());
    platforms.iter().try_for_each(|platform| platform.check_toolchain())?;

    let mut archives: BTreeMap<String, BTreeMap<Platform, PathBuf>> = BTreeMap::new();
    for platform in platforms {
        for (name, binary) in cargo::build_for(platform, options.debug, &names)?.binaries {
            let pack = if options.debug { debug } else { release };
            let archive = pack(&name, &binary, platform)?.archive;
            if destination.is_none() {
                println!("{} {} {} bytes", reference(&name), archive.display(), fs::metadata(&archive)?.len());
            }
            archives.entry(name).or_default().insert(platform, archive);
        }
    }
    if let Some(destination) = destination {
        let digests = archives.iter().map(|(name, archives)| Ok((&**name, destination.push(name, archives)?)));
        print!("{}", destination.instructions(&digests.collect::<Result<_>>()?));
    }
    Ok(())
}

/// The image that users run.
pub fn release(name: &str, binary: &Path, platform: Platform) -> Result<Image> {
    let mut contents = controller(name, binary, platform)?;
    ensure!(libraries(binary).is_empty(), "{} is not static", binary.display());
    contents.compressed = true;
    let image = pack(&archive("target/images", name, platform), contents, |_| {})?;
    ensure!(fs::metadata(&image.archive)?.len() <= LARGEST, "the image of {name} is above {LARGEST} bytes");
    Ok(image)
}

/// The same layout around a debug build.
pub fn debug(name: &str, binary: &Path, platform: Platform) -> Result<Image> {
    let archive = test_archive(name, platform);
    let stripped = archive.with_extension("stripped");
    let image = pack(&archive, controller(name, binary, platform)?, |contents| {
        // Every node unpacks the image, and most of a debug build is symbols. Without binutils it is just slower.
        if Command::new("strip").arg("-o").args([&stripped, binary]).succeeds() {
            contents.entries.insert(name.into(), Entry::File(stripped.clone()));
        }
    });
    let _ = fs::remove_file(stripped);
    image
}

pub fn busybox() -> Result<Image> {
    let busybox = programs::find("busybox")?;
    let mut contents = program("busybox", "bin/busybox", &busybox);
    for applet in Command::new(&busybox).arg("--list").read()?.lines() {
        contents.entries.entry(Path::new("bin").join(applet)).or_insert(Entry::Link("busybox".into()));
    }
    contents.entries.insert("tmp".into(), Entry::Scratch);
    // Process 1 gets only the signals that it handles.
    contents.entrypoint = ["/bin/sh", "-c", "trap 'exit 0' TERM; sleep 2147483647 & wait"].map(Into::into).into();
    pack(&test_archive("busybox", Platform::HOST), contents, |_| {})
}

pub fn prometheus() -> Result<Image> {
    let contents = program("prometheus", "prometheus", &programs::find("prometheus")?);
    pack(&test_archive("prometheus", Platform::HOST), contents, |_| {})
}

pub fn reference(name: &str) -> String {
    format!("localhost/trimtab/{name}:latest")
}

/// Those of another platform than this machine's have a folder of their own.
fn archive(folder: &str, name: &str, platform: Platform) -> PathBuf {
    let file = if platform == Platform::HOST { format!("{name}.tar") } else { format!("{platform}/{name}.tar") };
    root().join(folder).join(file)
}

fn test_archive(name: &str, platform: Platform) -> PathBuf {
    archive("target/images/debug", name, platform)
}

fn controller(name: &str, binary: &Path, platform: Platform) -> Result<Contents> {
    let bundle = CA_BUNDLES.iter().map(PathBuf::from).find(|bundle| bundle.exists());
    let bundle = bundle.context("this machine has no CA bundle; install the package ca-certificates")?;
    let mut contents = Contents { platform, ..program(name, name, binary) };
    contents.entries.extend([
        ("etc/ssl/certs/ca-certificates.crt".into(), Entry::File(bundle)),
        ("LICENSE".into(), Entry::File(root().join("LICENSE"))),
        ("NOTICE".into(), Entry::Text(include_str!("NOTICE").into())),
    ]);
    Ok(contents)
}

/// An image that runs `binary` from `path`.
fn program(name: &str, path: &str, binary: &Path) -> Contents {
    let mut entries = BTreeMap::from([(path.into(), Entry::File(binary.into()))]);
    entries.extend(libraries(binary).into_iter().map(|file| (file[1..].into(), Entry::File(file.into()))));
    let entrypoint = vec![format!("/{path}")];
    Contents { reference: reference(name), platform: Platform::HOST, entries, entrypoint, compressed: false }
}

/// The absolute paths of a binary's shared libraries. `ldd` fails on a static one.
fn libraries(binary: &Path) -> Vec<String> {
    let listing = Command::new("ldd").arg(binary).env_remove("LD_LIBRARY_PATH").read().unwrap_or_default();
    listing.split_whitespace().filter(|word| word.starts_with('/')).map(Into::into).collect()
}

/// Writes the archive unless it is fresh. `prepare` runs only then.
fn pack(archive: &Path, mut contents: Contents, prepare: impl FnOnce(&mut Contents)) -> Result<Image> {
    let modified = |entry: &Entry| match entry {
        Entry::File(source) => fs::metadata(source).and_then(|file| file.modified()).ok(),
        _ => None,
    };
    let times: Vec<_> = contents.entries.values().map(modified).collect();
    let stamp = sha256(format!("{contents:?} {times:?}").as_bytes())?;
    let (record, partial) = (archive.with_extension("stamp"), archive.with_extension("partial"));
    let _packing = lock(&archive.with_file_name("lock"), "another image")?;
    if !archive.exists() || read(&record).ok().as_ref() != Some(&stamp) {
        step(&format!("Packing {}", file_name(archive)), || {
            prepare(&mut contents);
            contents.write(&partial)?;
            fs::rename(&partial, archive)?;
            write(&record, &stamp)
        })?;
    }
    Ok(Image { archive: archive.into(), stamp })
}
