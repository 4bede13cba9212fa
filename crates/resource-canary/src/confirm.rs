//! Asks the API server whether the cache is right about the pods that a decision doubts.

use crate::view::View;
use crate::watch;
use futures::{StreamExt, TryStreamExt, stream};
use trimtab_core::canary::same_pod;
use trimtab_core::object::{Kind, Text};
use trimtab_core::pod::Pod;
use trimtab_runtime::{Api, ApiError, Query};

const READS_AT_ONCE: usize = 16;

/// Whether `view` has these pods as they are.
pub async fn pods(api: &Api, view: &View, namespace: &str, names: &[Text]) -> Result<bool, ApiError> {
    let readings = stream::iter(names).map(|name| async move {
        // A list of one needs no right beyond those of the watch.
        let present = api.list::<Pod>(&Query::all(Kind::POD).within(namespace).named(name)).await?.pop();
        Ok(same_pod(view.pod(name).map(|pod| &**pod), present.as_deref().filter(|pod| watch::is_kept(pod))))
    });
    readings.buffer_unordered(READS_AT_ONCE).try_all(std::future::ready).await
}
