PREFIX ?= /usr/local
PROFILE ?= release
CARGO ?= cargo
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

# The parts under ffi/ and crates/ add their own install steps to PARTS.
BUILT = $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
DEST = $(DESTDIR)$(PREFIX)
PARTS :=

.PHONY: build install stage test lint
build:
	$(CARGO) build --profile $(PROFILE) --workspace $(if $(filter dev,$(PROFILE)),,--exclude mqseal-tests --exclude mqseal-benches)

include $(wildcard crates/*/install.mk ffi/*/install.mk)

install: build $(PARTS)
	install -D -m 755 $(BUILT)/mqseal "$(DEST)/bin/mqseal"

# The installation that the end-to-end tests run.
stage:
	$(MAKE) install PROFILE=dev PREFIX="$(CURDIR)/target/stage" DESTDIR=

test: stage
	$(CARGO) test --workspace

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
