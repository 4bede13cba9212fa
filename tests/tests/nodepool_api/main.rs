//! The node pools' roles, HTTP API, MCP tools and page, on a real cluster and with real clients.

#![cfg(test)]

mod api;
mod limits;
mod mcp;
mod page;
#[path = "../nodepool_providers/process.rs"]
mod process;
mod server;
mod site;
