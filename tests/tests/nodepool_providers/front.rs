//! A server on loopback that stands before a cloud, records what it is asked, and misbehaves on demand.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use trimtab_e2e::Value;
use trimtab_runtime::lock;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and query.
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

pub enum Fault {
    /// The cloud never sees the request.
    Answer(Response),
    /// The cloud carries it out, and the connection closes.
    LoseReply,
}

type Script = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;
type Handler = Box<dyn Fn(&Request) -> Response + Send + Sync>;

#[derive(Clone)]
pub struct Front {
    pub url: String,
    shared: Arc<Shared>,
}

struct Shared {
    cloud: Handler,
    script: Mutex<Script>,
    seen: Mutex<Vec<Request>>,
}

impl Front {
    pub fn start(cloud: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start_with(None, cloud)
    }

    pub fn start_with(
        tls: Option<Arc<rustls::ServerConfig>>,
        cloud: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let script = Mutex::<Script>::new(Box::new(|_| None));
        let shared = Arc::new(Shared { cloud: Box::new(cloud), script, seen: Mutex::default() });
        let server = shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = match tls.clone().map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                    Some(tls) => server.serve(rustls::StreamOwned::new(tls, stream)),
                    None => server.serve(stream),
                };
            }
        });
        Self { url, shared }
    }

    pub fn script(&self, script: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        *lock(&self.shared.script) = Box::new(script);
    }

    /// Gives this answer to every request that matches, until further notice.
    pub fn answer(&self, matches: impl Fn(&Request) -> bool + Send + 'static, response: Response) {
        self.script(move |request| matches(request).then(|| Fault::Answer(response.clone())));
    }

    pub fn behave(&self) {
        self.script(|_| None);
    }

    /// The requests since the last call.
    pub fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut lock(&self.shared.seen))
    }

    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }
}

impl Shared {
    fn serve(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let request = Request::read(BufReader::new(&mut stream))?;
        lock(&self.seen).push(request.clone());
        let fault = lock(&self.script)(&request);
        let Response { status, headers, body } = match fault {
            Some(Fault::Answer(response)) => response,
            Some(Fault::LoseReply) => {
                (self.cloud)(&request);
                return Ok(());
            }
            None => (self.cloud)(&request),
        };
        write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n", body.len())?;
        headers.iter().try_for_each(|(name, value)| write!(stream, "{name}: {value}\r\n"))?;
        write!(stream, "\r\n{body}")?;
        stream.flush()
    }
}

impl Request {
    fn read(mut stream: impl BufRead) -> io::Result<Self> {
        let head = (&mut stream).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head: Vec<String> = head.collect::<io::Result<_>>()?;
        let mut start = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(String::from);
        let fields = head[1..].iter().filter_map(|line| line.split_once(':'));
        let headers: BTreeMap<_, String> =
            fields.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect();
        let mut body = String::new();
        stream.take(headers.get("content-length").map_or(0, |n| n.parse().unwrap())).read_to_string(&mut body)?;
        Ok(Self { method: start.next().unwrap(), target: start.next().unwrap(), headers, body })
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// The query's parameters or, for EC2, the form's.
    pub fn parameters(&self) -> BTreeMap<String, String> {
        let is_form = self.header("content-type").contains("form");
        let encoded = if is_form { &self.body } else { self.target.split_once('?').unwrap_or_default().1 };
        form_urlencoded::parse(encoded.as_bytes()).into_owned().collect()
    }

    /// Empty if it is absent.
    pub fn parameter(&self, name: &str) -> String {
        self.parameters().remove(name).unwrap_or_default()
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.parameter("Action").starts_with("Describe")
    }
}

impl Response {
    #[expect(clippy::needless_pass_by_value, reason = "callers pass `json!` literals")]
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string() }
    }

    #[expect(clippy::needless_pass_by_value, reason = "callers pass literals")]
    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }
}
