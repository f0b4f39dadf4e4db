//! Without a server: property tests, simulations and loom.

mod buffers;
mod feed;
mod forms;
mod layers;
mod layouts;
mod lease_simulation;
mod loom_word;
mod model;
mod pacing;
mod signals;
mod written_marks;
