//! The scene of `resource-canary`.

use anyhow::Result;

use super::Demo;

pub fn play(demo: &Demo<'_>) -> Result<()> {
    demo.say("It runs in a namespace of its own.");
    demo.kubectl(&["get", "pods", "--namespace=trimtab-resource-canary"]).map(drop)
}
