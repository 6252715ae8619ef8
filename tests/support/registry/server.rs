//! A small HTTP server on loopback: one thread and one request for each connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let (_, value) = headers.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    pub fn is_blob(&self) -> bool {
        self.path.contains("/blobs/")
    }
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub bytes: Vec<u8>,
    pub delivery: Body,
}

/// How the body is sent.
#[derive(Clone, Copy)]
pub enum Body {
    Whole,
    /// The connection closes after this many bytes.
    CutAt(usize),
    /// Nothing more comes after this many bytes, for as long as the client waits.
    StalledAt(usize),
    /// Spaces follow, for as long as the client reads.
    Endless,
    /// Not even the status is sent, for as long as the client waits.
    Silent,
}

impl Response {
    pub fn new(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            bytes: Vec::new(),
            delivery: Body::Whole,
        }
    }

    /// Replaces a header of that name.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.retain(|(key, _)| key != name);
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.bytes = bytes.into();
        self
    }

    pub fn delivered(mut self, delivery: Body) -> Self {
        self.delivery = delivery;
        self
    }

    fn send(&self, stream: &mut TcpStream, with_body: bool) -> io::Result<()> {
        let mut head = format!("HTTP/1.1 {} Mock\r\nConnection: close\r\n", self.status);
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        if !matches!(self.delivery, Body::Endless) {
            head += &format!("Content-Length: {}\r\n", self.bytes.len());
        }
        let sent = match self.delivery {
            Body::Silent => return stream.read(&mut [0]).map(drop),
            _ if !with_body => 0,
            Body::CutAt(count) | Body::StalledAt(count) => count.min(self.bytes.len()),
            Body::Whole | Body::Endless => self.bytes.len(),
        };
        stream.write_all(format!("{head}\r\n").as_bytes())?;
        stream.write_all(&self.bytes[..sent])?;
        match self.delivery {
            Body::Endless => io::copy(&mut io::repeat(b' '), stream).map(drop),
            Body::StalledAt(_) if sent < self.bytes.len() => stream.read(&mut [0]).map(drop),
            _ => Ok(()),
        }
    }
}

/// It stops listening when dropped.
pub struct Server {
    address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    stopping: Arc<AtomicBool>,
    acceptor: Option<thread::JoinHandle<()>>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (requests, stopping) = <(Arc<Mutex<Vec<_>>>, Arc<AtomicBool>)>::default();
        let (log, stop) = (requests.clone(), stopping.clone());
        let serve = Arc::new(move |mut stream: TcpStream| {
            stream.set_nodelay(true).ok()?;
            let request = read_request(&stream)?;
            log.lock().unwrap().push(request.clone());
            answer(&request)
                .send(&mut stream, request.method != "HEAD")
                .ok()
        });
        let acceptor = thread::spawn(move || {
            let streams = listener.incoming().flatten();
            for stream in streams.take_while(|_| !stop.load(Ordering::SeqCst)) {
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        Self {
            address,
            requests,
            stopping,
            acceptor: Some(acceptor),
        }
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.address.to_string()
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        if TcpStream::connect(self.address).is_ok() {
            let _ = self.acceptor.take().map(thread::JoinHandle::join);
        }
    }
}

/// `127.0.0.1:PORT`, which refuses connections: this process holds it and does not listen.
pub fn closed_port() -> String {
    use rustix::net::{AddressFamily, SocketType, bind, getsockname, socket};

    static SOCKET: OnceLock<std::os::fd::OwnedFd> = OnceLock::new();
    let socket = SOCKET.get_or_init(|| {
        let socket = socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).unwrap();
        bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        socket
    });
    let address = SocketAddr::try_from(getsockname(socket).unwrap());
    address.unwrap().to_string()
}

/// `None` for what is not HTTP, such as an attempt at TLS.
fn read_request(stream: &TcpStream) -> Option<Request> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    reader
        .fill_buf()
        .ok()?
        .first()
        .filter(|byte| byte.is_ascii_uppercase())?;
    while !head.ends_with("\r\n\r\n") {
        reader
            .read_line(&mut head)
            .ok()
            .filter(|count| *count > 0)?;
    }
    let mut lines = head.lines();
    let mut words = lines.next()?.split(' ').map(String::from);
    let headers = lines.filter_map(|line| line.split_once(": "));
    let mut request = Request {
        method: words.next()?,
        path: words.next()?,
        headers: headers
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        body: String::new(),
    };
    let length = request
        .header("content-length")
        .unwrap_or("0")
        .parse()
        .ok()?;
    reader.take(length).read_to_string(&mut request.body).ok()?;
    Some(request)
}
