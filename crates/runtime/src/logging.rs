//! Writes logs to standard error, because `explain` prints to standard output.

use crate::cli::{CommonFlags, LogFormat};
use serde_json::{Map, Value};
use std::fmt;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// These libraries are silenced, because we log their errors ourselves. kube would also log the body of a response that
/// it cannot decode, which may hold a Secret.
const LIBRARIES: [&str; 8] = ["kube", "hyper", "tower", "rustls", "h2", "reqwest", "reqsign", "rmcp"];

pub fn start(flags: &CommonFlags) {
    let filter =
        Targets::new().with_default(flags.log_level).with_targets(LIBRARIES.map(|name| (name, LevelFilter::OFF)));
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = match flags.log_format {
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.event_format(JsonLine).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(filter).init();
}

/// Writes one flat JSON object per line. Log collectors look for either `level` or `severity`, so it sets both.
struct JsonLine;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for JsonLine {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let level = *event.metadata().level();
        let severity = if level == Level::WARN { "WARNING" } else { level.as_str() };
        let time = jiff::Timestamp::now().to_string();
        for (key, value) in [("time", time.as_str()), ("level", level.as_str()), ("severity", severity)] {
            fields.0.insert(key.to_owned(), value.into());
        }
        writeln!(writer, "{}", Value::Object(fields.0))
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    fn put(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.put(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.put(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.put(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.put(field, value);
    }
}

/// Ends the process at once, from any thread.
pub(crate) fn exit_with(error: &anyhow::Error) -> ! {
    eprintln!("error: {error:#}");
    std::process::exit(1)
}
