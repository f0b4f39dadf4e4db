//! A loopback proxy that can lose the reply to a write which the store applied.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use super::stores::{Product, StoreServer};

pub struct Proxy {
    pub url: String,
    product: Product,
    trap: Arc<Mutex<Option<&'static str>>>,
}

impl Proxy {
    pub fn new(store: &StoreServer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = store.url_at(listener.local_addr().unwrap().port());
        let proxy = Self { url, product: store.product, trap: Arc::default() };
        let (port, trap) = (store.port, proxy.trap.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let (trap, sprung) = (trap.clone(), Arc::new(AtomicBool::new(false)));
                let was_sprung = sprung.clone();
                relay(&client, &server, move |request| {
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
            (Product::Postgres, _) => "RETURNING",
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
