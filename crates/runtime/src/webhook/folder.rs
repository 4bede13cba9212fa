//! A certificate that something else keeps in a folder.
//!
//! The files are polled: the kubelet replaces a mounted Secret by swapping a link, which file watches easily miss.

use super::certificate::Identity;
use super::served::Served;
use anyhow::Context;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const POLL: Duration = Duration::from_secs(1);

/// While the files are missing, half written or do not match, the last good certificate stays in use.
pub(super) async fn follow(folder: PathBuf, served: Arc<Served>) -> Infallible {
    let mut last = None;
    loop {
        let files = read(&folder).map_err(|error| format!("{error:#}"));
        if last.as_ref() != Some(&files) {
            let parse = |(chain, key): (Vec<u8>, Vec<u8>)| Identity::from_pem(&chain, &key);
            match files.clone().map_err(anyhow::Error::msg).and_then(parse) {
                Ok(identity) => served.replace(identity),
                Err(error) => tracing::warn!("cannot load a certificate from {}: {error:#}", folder.display()),
            }
            last = Some(files);
        }
        tokio::time::sleep(POLL).await;
    }
}

fn read(folder: &Path) -> anyhow::Result<(Vec<u8>, Vec<u8>)> {
    let read = |name: &'static str| std::fs::read(folder.join(name)).context(name);
    Ok((read("tls.crt")?, read("tls.key")?))
}
