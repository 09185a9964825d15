//! A stand-in for the Hugging Face Hub on a loopback port.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::common::fixture;

/// Serves each fixture folder as the model `test/<folder>`.
pub struct MockHub {
    pub endpoint: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    requests: AtomicUsize,
    is_down: AtomicBool,
}

impl MockHub {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<State>::default();
        let hub = Self { endpoint, state: state.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                state.requests.fetch_add(1, SeqCst);
                if !state.is_down.load(SeqCst) {
                    respond(&stream.unwrap());
                }
            }
        });
        hub
    }

    pub fn requests(&self) -> usize {
        self.state.requests.load(SeqCst)
    }

    /// From now on, closes every connection unanswered.
    pub fn go_down(&self) {
        self.state.is_down.store(true, SeqCst);
    }
}

fn respond(mut stream: &TcpStream) {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let [method, url, _] = request[0].split(' ').collect::<Vec<_>>()[..] else {
        panic!("not an HTTP request: {request:?}")
    };
    let (model, file) = url.trim_start_matches("/test/").split_once("/resolve/main/").unwrap();

    let (status, body) = match std::fs::read(fixture(model).join(file)) {
        Ok(body) => ("200 OK", body),
        Err(_) if fixture(model).exists() => ("404 Not Found", Vec::new()),
        // The hub does not tell a missing model from a private one.
        Err(_) => ("401 Unauthorized", Vec::new()),
    };
    let (commit, length) = ("0".repeat(40), body.len());
    let head = format!(
        "HTTP/1.1 {status}\r\nETag: \"{file}\"\r\nX-Repo-Commit: {commit}\r\n\
         Content-Length: {length}\r\nConnection: close\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).unwrap();
    if method == "GET" {
        stream.write_all(&body).unwrap();
    }
}
