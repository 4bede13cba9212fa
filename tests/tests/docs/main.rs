//! The README and the docs, run as a reader would. `docs/development.md` says what each kind of block does.

mod completions;
mod controllers;
mod page;
mod reader;
mod shell;

use page::Page;
use reader::Reader;
use trimtab_e2e::{Namespace, json, start};

#[test]
fn every_other_page_works() {
    let t = start!();
    Namespace::named("").apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "monitoring"}}));
    Namespace::named("monitoring").delete("configmap/trimtab-dashboard");
    for page in Page::all().into_iter().filter(|page| !controllers::PAGES.contains(&page.path.as_str())) {
        Reader::open(&t, &page.path).read_to_end();
    }
}

#[test]
fn every_link_leads_somewhere() {
    let broken: Vec<_> = Page::all().iter().flat_map(Page::broken_links).collect();
    assert_eq!(broken, Vec::<String>::new());
}
