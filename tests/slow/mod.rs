//! Too slow for every run: `make test-slow`.

mod cron;
mod frameworks;
mod locks;
mod patroni;
mod plain;
mod widen;
