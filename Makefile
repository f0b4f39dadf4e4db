# PG_CONFIG chooses the server. LEAN=1 leaves out leases, counters and all network code.
PG_CONFIG ?= pg_config
export PG_CONFIG
PACKAGES ?= target/packages
# Optimization takes minutes, so the tests, the demo and the lints share cargo's profile "dev".
PROFILE ?= release
export PROFILE

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
MAJOR := $(shell '$(PG_CONFIG)' --version 2>/dev/null | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
comma := ,
FEATURES := --no-default-features --features pg$(MAJOR)$(if $(LEAN),,$(comma)coordinator)
LIBPQ_DIR := $(shell '$(PG_CONFIG)' --libdir 2>/dev/null)
CARGO := PGRX_PG_CONFIG_PATH='$(shell command -v '$(PG_CONFIG)')' LIBRARY_PATH='$(LIBPQ_DIR)' \
	CPATH='$(CURDIR)/target/include' cargo
# Finds libpq in the way that the server's own modules do.
RPATH := $(if $(findstring rpath,$(shell '$(PG_CONFIG)' --ldflags 2>/dev/null)),\
	-C 'link-arg=-Wl$(comma)-rpath$(comma)$(LIBPQ_DIR)')
# Two installations of one major version can differ in their headers.
INSTALLATION := $(firstword $(shell '$(PG_CONFIG)' --version --includedir-server --configure 2>/dev/null | cksum))
OUT := target/pg$(MAJOR)-$(INSTALLATION)$(if $(LEAN),-lean)-$(PROFILE)
LIBRARY := $(OUT)/snowflake_id.so
SCRIPT := $(OUT)/snowflake_id--$(VERSION).sql
CONTROL := $(OUT)/snowflake_id.control
BIN_DIR = $(DESTDIR)$(shell '$(PG_CONFIG)' --bindir)
LIB_DIR = $(DESTDIR)$(shell '$(PG_CONFIG)' --pkglibdir)
EXTENSION_DIR = $(DESTDIR)$(shell '$(PG_CONFIG)' --sharedir)/extension
# The one file both installs and updates.
PLAIN_SCRIPTS := snowflake_id--$(VERSION)-plain.sql snowflake_id--0.3.0-plain--$(VERSION)-plain.sql

# The test program has no pgrx in it, so one build serves every version of PostgreSQL.
CLIENT := --locked --no-default-features --features coordinator
SUITE := $(CARGO) test $(CLIENT)
VERSIONS ?= 14 15 16 17 18
# Each is a part of the soak, with and without preloading and on the plain edition.
SOAK_SEEDS ?= 1 2 3 4 5
QUICK := --test-threads=4 --skip slow::
# The packages are for the distribution's server, and the rest do not depend on the version.
BY_VERSION := $(addprefix --skip ,release::packages:: plain::extension:: pure:: ::redis ::zookeeper)
# What is nearest to the server's internals.
ON_NEWEST := $(addprefix sql::,catalog convert::rebuild copy errors feed late_loading partitions time_filters widen::result::what_only) \
	release::upgrade:: pg_upgrade

CHECKS := test test-newest test-slow test-versions soak bench lint
.PHONY: all install installcheck uninstall install-plain uninstall-plain package demo psql clean
.PHONY: $(CHECKS) $(addprefix run-,$(CHECKS))
.DELETE_ON_ERROR:

all: $(LIBRARY) $(SCRIPT) $(CONTROL)

$(LIBRARY): Cargo.toml Cargo.lock build.rs $(shell find src -name '*.rs') | $(OUT) target/include/xlocale.h
	$(CARGO) rustc --locked --profile $(PROFILE) $(FEATURES) --lib --crate-type cdylib -- $(RPATH)
	cp "$${CARGO_TARGET_DIR:-target}/$(PROFILE:dev=debug)/libsnowflake_id.so" $@

# src/api/module.rs has the list of the SQL files.
SQL := $(shell sed -n 's|^pgrx::extension_sql_file!."../../\([^"]*\)".*|\1|p' src/api/module.rs)

$(SCRIPT): $(SQL) src/api/module.rs | $(OUT)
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
	install -d '$(BIN_DIR)' '$(LIB_DIR)' '$(EXTENSION_DIR)'
	install -m 755 scripts/plan '$(BIN_DIR)/snowflake_id-plan'
	install -m 755 $(LIBRARY) '$(LIB_DIR)'
	install -m 644 $(CONTROL) $(SCRIPT) $(wildcard sql/snowflake_id--*--*.sql) '$(EXTENSION_DIR)'

# Against a running server, as PGHOST, PGPORT and PGUSER name it. It changes no setting.
installcheck: | $(OUT)
	"$$(dirname "$$('$(PG_CONFIG)' --pgxs)")/../test/regress/pg_regress" --bindir="$$('$(PG_CONFIG)' --bindir)" \
		--inputdir=tests/installcheck --outputdir=$(OUT)/installcheck --dbname=contrib_regression snowflake_id

uninstall:
	rm -f '$(BIN_DIR)/snowflake_id-plan' '$(LIB_DIR)/snowflake_id.so' '$(EXTENSION_DIR)/snowflake_id.control' \
		'$(EXTENSION_DIR)'/snowflake_id--*.sql

# The plain edition as an extension. It needs neither Rust nor a compiler.
install-plain:
	@if [ -e '$(LIB_DIR)/snowflake_id.so' ]; then \
		echo "This server has the snowflake_id library, whose files it would replace." >&2; exit 1; fi
	install -d '$(EXTENSION_DIR)'
	for script in $(PLAIN_SCRIPTS); do install -m 644 sql/plain/snowflake_id.sql '$(EXTENSION_DIR)'/$$script; done
	sed 's/@CARGO_VERSION@/$(VERSION)/' sql/plain/snowflake_id.control | \
		install -m 644 /dev/stdin '$(EXTENSION_DIR)/snowflake_id.control'

uninstall-plain:
	rm -f '$(EXTENSION_DIR)'/snowflake_id--*-plain.sql
	[ -e '$(LIB_DIR)/snowflake_id.so' ] || rm -f '$(EXTENSION_DIR)/snowflake_id.control'

package: all
	scripts/package $(VERSION) $(MAJOR) '$(PACKAGES)'

demo psql:
	@scripts/setup build
	@LEAN=1 PROFILE=dev scripts/with-install scripts/demo $@

# These may install PostgreSQL first, so a second make reads its version.
$(CHECKS):
	@scripts/setup $@
	@$(MAKE) --no-print-directory run-$@ $(if $(filter bench soak,$@),,PROFILE=dev)

run-test: all
	$(MAKE) --no-print-directory all LEAN=1
	scripts/with-install env $(SUITE) -- $(QUICK) $(TESTS)

run-test-newest:
	$(MAKE) --no-print-directory run-test-versions VERSIONS=18 TESTS='$(or $(TESTS),$(ON_NEWEST))'

run-test-slow: all
	scripts/with-install env $(SUITE) --test suite -- --test-threads=2 $(or $(TESTS),slow::)

run-test-versions:
	for major in $(VERSIONS); do \
		scripts/with-install --on $$major env $(SUITE) --test suite -- $(QUICK) $(BY_VERSION) $(TESTS) || exit; \
	done

run-soak: all
	for seed in $(SOAK_SEEDS); do \
		SOAK_SEED=$$seed SOAK_IDS=100000000 SOAK_FAULTS=100 scripts/with-install \
			env $(SUITE) --profile bench --test suite -- --nocapture --test-threads=3 soak:: || exit; \
	done

run-bench:
	scripts/with-install --on 18 env $(CARGO) bench $(CLIENT) --bench bench -- $(BENCH)

run-lint: | target/include/xlocale.h
	cargo fmt --check
	$(CARGO) check --locked $(FEATURES)
	$(CARGO) clippy --locked $(FEATURES) --all-targets -- -D warnings
	$(CARGO) clippy --locked --no-default-features --features pg$(MAJOR) -- -D warnings
	shellcheck .ci/run scripts/*
	"$$(scripts/tool actionlint)/bin/actionlint" .github/workflows/*.yml

clean:
	cargo clean
