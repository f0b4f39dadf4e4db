//! Too slow for every run: `make test-slow`.

mod cron;
mod frameworks;
mod patroni;
mod widen;
