//! Too slow for every run: `make test-slow`.

mod patroni;
