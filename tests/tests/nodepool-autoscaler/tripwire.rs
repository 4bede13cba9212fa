//! Runs a controller behind relays that kill it around each step it takes.
//!
//! The first attempt at a step dies before its request is passed on, and the second once the request has been
//! carried out, before the answer gets back. The controller is started again each time.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

/// Names the step that a request line and body take, if they take one.
type Steps = fn(&str, &str) -> Option<String>;

#[derive(Clone, Default)]
pub struct Tripwire(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    running: Option<(Command, Child)>,
    attempts: BTreeMap<String, u32>,
}

impl Tripwire {
    pub fn start(&self, mut command: Command) {
        let child = command.spawn().expect("the controller is built");
        self.state().running = Some((command, child));
    }

    pub fn stop(&self) {
        if let Some((_, mut child)) = self.state().running.take() {
            end(&mut child);
        }
    }

    /// The steps that were killed both before and after. From now on each counts as new.
    pub fn take_tripped(&self) -> Vec<String> {
        let attempts = std::mem::take(&mut self.state().attempts);
        attempts.into_iter().filter(|(_, attempts)| *attempts >= 2).map(|(step, _)| step).collect()
    }

    /// Listens on loopback for plain HTTP that is meant for `upstream`.
    pub fn relay(&self, upstream: &str, steps: Steps) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        let (address, tripwire, upstream) = (listener.local_addr(), self.clone(), upstream.to_owned());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (tripwire, upstream) = (tripwire.clone(), upstream.clone());
                thread::spawn(move || tripwire.connect(&client, &upstream, steps));
            }
        });
        address.expect("it is bound")
    }

    fn connect(&self, client: &TcpStream, upstream: &str, steps: Steps) -> io::Result<()> {
        let (server, armed) = (TcpStream::connect(upstream)?, AtomicBool::new(false));
        let hang_up = |_: io::Result<()>| drop([client, &server].map(|socket| socket.shutdown(Shutdown::Both)));
        thread::scope(|scope| {
            scope.spawn(|| hang_up(self.pass_answers(&server, client, &armed)));
            hang_up(self.pass_requests(client, &server, &armed, steps));
        });
        Ok(())
    }

    fn pass_requests(
        &self,
        client: &TcpStream,
        mut server: &TcpStream,
        armed: &AtomicBool,
        steps: Steps,
    ) -> io::Result<()> {
        let mut client = BufReader::new(client);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if client.read_line(&mut head)? == 0 {
                    return Ok(());
                }
            }
            let length =
                head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = String::new();
            client.by_ref().take(length.unwrap_or(0)).read_to_string(&mut body)?;
            let attempt = steps(head.lines().next().unwrap_or_default(), &body)
                .map(|step| *self.state().attempts.entry(step).and_modify(|attempts| *attempts += 1).or_insert(1));
            if attempt == Some(1) {
                self.kill();
                return Ok(());
            }
            armed.store(attempt == Some(2), Ordering::SeqCst);
            server.write_all((head + &body).as_bytes())?;
        }
    }

    fn pass_answers(&self, mut server: &TcpStream, mut client: &TcpStream, armed: &AtomicBool) -> io::Result<()> {
        let mut buffer = [0; 8192];
        while let length @ 1.. = server.read(&mut buffer)? {
            if armed.load(Ordering::SeqCst) {
                self.kill();
                break;
            }
            client.write_all(&buffer[..length])?;
        }
        Ok(())
    }

    fn kill(&self) {
        if let Some((command, child)) = &mut self.state().running {
            end(child);
            *child = command.spawn().expect("the controller is built");
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Sends SIGKILL, and waits for the end.
pub fn end(child: &mut Child) {
    drop(child.kill().and_then(|()| child.wait()));
}
