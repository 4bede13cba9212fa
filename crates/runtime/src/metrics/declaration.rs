//! Metrics as constants. Nothing else can be registered, so the reference that is generated from them is complete.

use std::marker::PhantomData;

/// A declared metric of the type `T`: a [`Counter`](super::Counter), [`Histogram`](super::Histogram) or
/// [`Gauge`](super::Gauge), with its number of labels.
pub struct Metric<T> {
    pub description: Description,
    kind: PhantomData<fn() -> T>,
}

#[derive(Clone, Copy, Debug)]
pub struct Description {
    /// In full, with a counter's `_total`.
    pub name: &'static str,
    /// `Counter`, `Histogram` or `Gauge`.
    pub kind: &'static str,
    pub labels: &'static [&'static str],
    pub help: &'static str,
}

impl<T> Metric<T> {
    #[doc(hidden)]
    pub const fn new(description: Description) -> Self {
        Self { description, kind: PhantomData }
    }
}

/// Declares a constant for each metric, and `DECLARED` for all of them. The comment is the help text.
///
/// ```
/// trimtab_runtime::declare_metrics! {
///     /// Pods evicted.
///     EVICTIONS: Counter = evictions_total { namespace, result };
/// }
///
/// let metrics = trimtab_runtime::Metrics::default();
/// metrics.counter(&EVICTIONS).inc(["shop", "ok"]);
/// assert!(metrics.render().contains(r#"evictions_total{namespace="shop",result="ok"} 1"#));
/// ```
#[macro_export]
macro_rules! declare_metrics {
    ($($(#[doc = $help:literal])+ $vis:vis $constant:ident: $kind:ident = $name:ident { $($label:ident),* };)+) => {
        $(
            $vis const $constant: $crate::metrics::Metric<
                $crate::metrics::$kind<{ <[&str]>::len(&[$(stringify!($label)),*]) }>,
            > = $crate::metrics::Metric::new($crate::metrics::Description {
                name: stringify!($name),
                kind: stringify!($kind),
                labels: &[$(stringify!($label)),*],
                help: concat!($($help),+).trim_ascii(),
            });
        )+

        /// The metrics of this module.
        #[allow(dead_code, reason = "only the test that writes the reference reads it")]
        pub const DECLARED: &[$crate::metrics::Description] = &[$($constant.description),+];
    };
}
