//! A scrape of a controller's `/metrics`.

use serde::Serialize;

/// The text of one scrape.
#[derive(Debug, Clone, Serialize)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series called `name` that have all of `labels`, or `None` if there is none.
    ///
    /// ```
    /// let metrics = trimtab_e2e::Metrics("up{job=\"a b\"} 1\nup{subjob=\"a b\"} 2\nupper 4\n".into());
    /// assert_eq!(metrics.sum("up", &[]), Some(3.0));
    /// assert_eq!(metrics.sum("up", &[("job", "a b")]), Some(1.0));
    /// assert_eq!(metrics.sum("up", &[("job", "c")]), None);
    /// ```
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let value = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ','].iter().any(|before| series.contains(&format!("{before}{key}=\"{value}\"")))
            };
            let wanted = (series.is_empty() || series.starts_with('{')) && labels.iter().all(has);
            wanted.then(|| value.parse::<f64>().ok())?
        };
        self.0.lines().filter_map(value).reduce(|sum, value| sum + value)
    }
}
