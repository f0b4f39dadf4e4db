# PG_CONFIG chooses the server. LEAN=1 leaves out leases, counters and all network code.
PG_CONFIG ?= pg_config
export PG_CONFIG
PACKAGES ?= target/packages
# Optimization takes minutes for each build, so the tests and the demo go with little and without LTO.
LTO ?= true
export LTO
OWN_PROFILE := profile.release.package.snowflake_id
LITTLE := $(addprefix --config ,profile.release.opt-level=0 $(OWN_PROFILE).opt-level=1 $(OWN_PROFILE).codegen-units=16)

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
MAJOR := $(shell '$(PG_CONFIG)' --version 2>/dev/null | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
comma := ,
FEATURES := --no-default-features --features pg$(MAJOR)$(if $(LEAN),,$(comma)coordinator)
LIBPQ_DIR := $(shell '$(PG_CONFIG)' --libdir 2>/dev/null)
CARGO := PGRX_PG_CONFIG_PATH='$(shell command -v '$(PG_CONFIG)')' PQ_LIB_DIR='$(LIBPQ_DIR)' \
	CARGO_PROFILE_RELEASE_LTO=$(LTO) CARGO_PROFILE_RELEASE_STRIP=$(LTO) \
	CPATH='$(CURDIR)/target/include' cargo $(if $(filter false,$(LTO)),$(LITTLE))
# Finds libpq in the way that the server's own modules do.
RPATH := $(if $(findstring rpath,$(shell '$(PG_CONFIG)' --ldflags 2>/dev/null)),\
	-C 'link-arg=-Wl$(comma)-rpath$(comma)$(LIBPQ_DIR)')
# Two installations of one major version can differ in their headers.
INSTALLATION := $(firstword $(shell '$(PG_CONFIG)' --version --includedir-server --configure 2>/dev/null | cksum))
OUT := target/pg$(MAJOR)-$(INSTALLATION)$(if $(LEAN),-lean)$(if $(filter false,$(LTO)),-quick)
LIBRARY := $(OUT)/snowflake_id.so
SCRIPT := $(OUT)/snowflake_id--$(VERSION).sql
CONTROL := $(OUT)/snowflake_id.control
LIB_DIR = $(DESTDIR)$(shell '$(PG_CONFIG)' --pkglibdir)
EXTENSION_DIR = $(DESTDIR)$(shell '$(PG_CONFIG)' --sharedir)/extension
PLAIN_SCRIPT = $(EXTENSION_DIR)/snowflake_id--$(VERSION)-plain.sql

SUITE := $(CARGO) test --locked $(FEATURES)
# Each is a part of the soak, with and without preloading and on the plain edition.
SOAK_SEEDS ?= 1 2 3 4 5
THREADS := --test-threads=4
QUICK := $(THREADS) --skip slow::
# The packages are for the distribution's server, and the rest do not depend on the version.
OTHER_VERSION := --test suite -- $(QUICK) \
	$(addprefix --skip ,release::packages:: plain::extension:: pure:: ::redis ::zookeeper)
# What also runs on the newest PostgreSQL in `make test`.
ON_NEWEST := $(addprefix sql::,catalog convert::rebuild copy feed late_loading partitions time_filters widen::result::what_only) \
	release::upgrade::

.PHONY: all install installcheck uninstall install-plain uninstall-plain package demo psql test test-slow test-versions soak bench lint clean
.DELETE_ON_ERROR:

all: $(LIBRARY) $(SCRIPT) $(CONTROL)

$(LIBRARY): Cargo.toml Cargo.lock build.rs $(shell find src -name '*.rs') | $(OUT) target/include/xlocale.h
	$(CARGO) rustc --locked --release $(FEATURES) --lib --crate-type cdylib -- $(RPATH)
	cp "$${CARGO_TARGET_DIR:-target}/release/libsnowflake_id.so" $@

# src/lib.rs has the list of the SQL files.
SQL := $(shell sed -n 's|^pgrx::extension_sql_file!."../\([^"]*\)".*|\1|p' src/lib.rs)

$(SCRIPT): $(SQL) src/lib.rs | $(OUT)
	cat $(SQL) >$@

$(CONTROL): snowflake_id.control Cargo.toml | $(OUT)
	sed 's/@CARGO_VERSION@/$(VERSION)/' $< >$@

$(OUT):
	@case '$(MAJOR)' in 1[4-8]) mkdir -p $@ ;; \
	*) echo "PG_CONFIG ($(PG_CONFIG)) must be the pg_config of PostgreSQL 14 to 18" >&2; exit 1 ;; esac

# conda-forge's PostgreSQL 18 includes this header, which glibc no longer has.
target/include/xlocale.h:
	@mkdir -p $(@D) && echo '#include <locale.h>' >$@

install: all
	install -d '$(LIB_DIR)' '$(EXTENSION_DIR)'
	install -m 755 $(LIBRARY) '$(LIB_DIR)'
	install -m 644 $(CONTROL) $(SCRIPT) $(wildcard sql/snowflake_id--*--*.sql) '$(EXTENSION_DIR)'

# Against a running server, as PGHOST, PGPORT and PGUSER name it. It changes no setting.
installcheck: | $(OUT)
	"$$(dirname "$$('$(PG_CONFIG)' --pgxs)")/../test/regress/pg_regress" --bindir="$$('$(PG_CONFIG)' --bindir)" \
		--inputdir=tests/installcheck --outputdir=$(OUT)/installcheck --dbname=contrib_regression snowflake_id

uninstall:
	rm -f '$(LIB_DIR)/snowflake_id.so' '$(EXTENSION_DIR)/snowflake_id.control' \
		'$(EXTENSION_DIR)'/snowflake_id--*.sql

# The plain edition as an extension. It needs neither Rust nor a compiler.
install-plain:
	@if [ -e '$(LIB_DIR)/snowflake_id.so' ]; then \
		echo "This server has the snowflake_id library, whose files it would replace." >&2; exit 1; fi
	install -d '$(EXTENSION_DIR)'
	install -m 644 sql/plain/snowflake_id.sql '$(PLAIN_SCRIPT)'
	sed 's/@CARGO_VERSION@/$(VERSION)/' sql/plain/snowflake_id.control | \
		install -m 644 /dev/stdin '$(EXTENSION_DIR)/snowflake_id.control'

uninstall-plain:
	rm -f '$(PLAIN_SCRIPT)'
	[ -e '$(LIB_DIR)/snowflake_id.so' ] || rm -f '$(EXTENSION_DIR)/snowflake_id.control'

package: all
	scripts/package $(VERSION) $(MAJOR) '$(PACKAGES)'

demo psql:
	@scripts/setup build
	@LEAN=1 LTO=false scripts/with-install scripts/demo $@

# These may install PostgreSQL first, so a second make reads its version.
test test-slow test-versions soak bench lint:
	@scripts/setup $@
	@$(MAKE) --no-print-directory run-$@ $(if $(filter bench soak,$@),,LTO=false)

.PHONY: run-test run-test-slow run-test-versions run-soak run-bench run-lint
run-test: all
	$(MAKE) --no-print-directory all LEAN=1
	scripts/with-install --newest env $(SUITE) -- $(QUICK) $(TESTS)
	scripts/with-install --newest --on 18 env $(SUITE) $(OTHER_VERSION) $(or $(TESTS),$(ON_NEWEST))

run-test-slow: all
	scripts/with-install env $(SUITE) --test suite -- --test-threads=2 slow::

run-test-versions: all
	for major in 14 15 16 17 18; do \
		scripts/with-install --newest --on $$major env $(SUITE) $(OTHER_VERSION) $(TESTS) || exit; \
	done

run-soak: all
	for seed in $(SOAK_SEEDS); do \
		SOAK_SEED=$$seed SOAK_IDS=100000000 SOAK_FAULTS=100 scripts/with-install \
			env $(SUITE) --profile bench --test suite -- --nocapture --test-threads=3 soak:: || exit; \
	done

run-bench: all
	scripts/with-install --on 18 env $(CARGO) bench --locked $(FEATURES) --bench bench -- $(BENCH)

run-lint: | target/include/xlocale.h
	cargo fmt --check
	$(CARGO) check --locked $(FEATURES)
	$(CARGO) clippy --locked $(FEATURES) --all-targets -- -D warnings
	$(CARGO) clippy --locked --no-default-features --features pg$(MAJOR) -- -D warnings
	shellcheck .ci/run scripts/*
	"$$(scripts/tool actionlint)/bin/actionlint" .github/workflows/*.yml

clean:
	cargo clean
