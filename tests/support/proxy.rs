//! A loopback proxy that can hang, or lose the reply to a write which the store applied.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use super::stores::{Product, StoreServer};

pub struct Proxy {
    pub url: String,
    pub port: u16,
    /// While set, it accepts connections and passes nothing on.
    pub hangs: Arc<AtomicBool>,
    pub has_held: Arc<AtomicBool>,
    pub connections: Arc<AtomicUsize>,
    product: Product,
    trap: Arc<Mutex<Option<&'static str>>>,
}

impl Proxy {
    pub fn new(store: &StoreServer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, product) = (listener.local_addr().unwrap().port(), store.product);
        let (hangs, has_held, connections, trap) = Default::default();
        let proxy =
            Self { url: store.url_at(port), port, hangs, has_held, connections, product, trap };
        let (hangs, connections) = (proxy.hangs.clone(), proxy.connections.clone());
        let has_held = proxy.has_held.clone();
        let (port, trap) = (store.port, proxy.trap.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let (trap, sprung) = (trap.clone(), Arc::new(AtomicBool::new(false)));
                let (was_sprung, hangs) = (sprung.clone(), hangs.clone());
                let has_held = has_held.clone();
                connections.fetch_add(1, SeqCst);
                relay(&client, &server, move |request| {
                    while hangs.load(SeqCst) {
                        has_held.store(true, SeqCst);
                        super::pause(20);
                    }
                    let request = String::from_utf8_lossy(request);
                    if trap.lock().unwrap().take_if(|mark| request.contains(*mark)).is_some() {
                        sprung.store(true, SeqCst);
                    }
                    true
                });
                relay(&server, &client, move |_| !was_sprung.load(SeqCst));
            }
        });
        proxy
    }

    /// The next write gets through, and its reply closes the connection instead.
    pub fn lose_reply_to_next_write(&self, is_add: bool) {
        *self.trap.lock().unwrap() = Some(match (self.product, is_add) {
            (Product::Postgres, true) => "RETURNING number",
            (Product::Postgres, false) => "RETURNING",
            (Product::Redis, true) => "'INCRBY'",
            (Product::Redis, false) => "'HSET'",
            (Product::ZooKeeper, _) => " v1 ",
        });
    }

    pub fn has_lost_it(&self) -> bool {
        self.trap.lock().unwrap().is_none()
    }
}

fn relay(from: &TcpStream, to: &TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = [0; 16384];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..count]) || to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    });
}
