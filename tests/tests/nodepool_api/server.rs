//! The API of a local controller, spoken to byte by byte. No caller may gain from that controller's own rights.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use trimtab_e2e::{DEADLINE, Value};

use crate::{process::Process, site::Site};

pub struct Server {
    pub address: String,
    pub process: Process,
}

impl Server {
    pub fn start(site: &Site<'_>, flags: &[&str]) -> Self {
        let process = Process::start(site.t, &site.pool, &[&["--api-addr=127.0.0.1:0"], flags].concat());
        Self {
            address: format!("127.0.0.1:{}", port_of(process.log().split_once("addr=127.0.0.1:").unwrap().1)),
            process,
        }
    }

    /// Sends these bytes, and no more.
    pub fn open(&self, bytes: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        // The server may have seen enough before the end.
        let _ = stream.write_all(bytes.as_bytes());
        stream
    }

    /// `line` is a method and a path. A null body and an empty token are left out.
    pub fn call(&self, token: &str, line: &str, body: &Value) -> (u16, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        reply(self.open(&format!("{}content-length: {}\r\n\r\n{body}", head(token, line), body.len())))
    }
}

/// The digits that `text` begins with.
pub fn port_of(text: &str) -> String {
    text.chars().take_while(char::is_ascii_digit).collect()
}

/// A request's headers, but for its length and the empty line.
pub fn head(token: &str, line: &str) -> String {
    let authorization = if token.is_empty() { String::new() } else { format!("authorization: Bearer {token}\r\n") };
    format!(
        "{line} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-type: application/json\r\n\
         accept: application/json, text/event-stream\r\n{authorization}"
    )
}

/// The status and the JSON. The status is 0 if the server just hung up.
pub fn reply(mut stream: impl Read) -> (u16, Value) {
    let mut bytes = Vec::new();
    let ended = stream.read_to_end(&mut bytes);
    assert!(!ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock), "the server never let go");
    let text = String::from_utf8(bytes).unwrap();
    let body = text.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str(body).ok());
    (text.split(' ').nth(1).map_or(0, |code| code.parse().unwrap()), body.unwrap_or_default())
}

#[track_caller]
pub fn assert_refused((code, body): &(u16, Value), expected: u16, part: &str) {
    let message = body["error"]["message"].as_str().unwrap_or_default();
    assert!(*code == expected && body["error"]["code"] == expected && message.contains(part), "{code} {body}");
}
