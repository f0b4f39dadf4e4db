ARG PG_MAJOR=18

FROM rust:1.95-slim-bookworm AS rust

FROM postgres:${PG_MAJOR}-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
    build-essential ca-certificates libclang-dev libpq-dev pkg-config "postgresql-server-dev-$PG_MAJOR"
ENV RUSTUP_HOME=/usr/local/rustup CARGO_HOME=/usr/local/cargo PATH=/usr/local/cargo/bin:$PATH
COPY --from=rust /usr/local/rustup /usr/local/rustup
COPY --from=rust /usr/local/cargo /usr/local/cargo
WORKDIR /source
COPY . .
RUN make install DESTDIR=/staged PG_CONFIG="/usr/lib/postgresql/$PG_MAJOR/bin/pg_config"

FROM postgres:${PG_MAJOR}-bookworm
# The authorities for TLS to a coordinator.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /staged /
# New clusters preload the library. The image sets no worker ID, since every
# container would then have the same one.
RUN echo "shared_preload_libraries = 'snowflake_id'" >>/usr/share/postgresql/postgresql.conf.sample
