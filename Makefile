# make setup       install the system packages, and build .venv/bin/hairpin
# make demo        route a BGP table in a lab, and measure it (as root)
# make test        the linters and all tests (as root)
# make test-quick  the router's packets and the core of the compiler, in under a minute (as root)
# make conformance P4C_SRC=DIR   run the corpus of a p4c checkout (as root)
# make format      let the formatters rewrite the source

PYTHON ?= /usr/bin/python3
BIN := .venv/bin
SHELL_ENV := build/p4runtime-shell
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

PACKAGES := clang-19 cmake ethtool gcc iproute2 libbpf-dev libjansson-dev libmnl-dev \
	libpcap-dev libxdp-dev libxxhash-dev pkg-config python3-pyasn python3-venv
# For hairpin bmv2.
BMV2_PACKAGES := iperf mininet psmisc
# For the virtual card.
VM_PACKAGES := busybox-static cpio iputils-ping kmod qemu-system-x86 xz-utils
TEST_PACKAGES := bird2 clang-format-19 conntrack iptables ipvsadm libclang-rt-19-dev linux-perf nftables \
	openssl procps systemd tshark

QUICK_TESTS := cache_daemon/test_packets.py p4/test_architectures.py p4/test_language.py \
	p4/test_tables.py traffic/test_figures.py traffic/test_scenario.py

C_FILES := $(shell find abi bpf cache-daemon offload traffic tests -name '*.[ch]')
# Python is used from where it lies. These are built or copied into .venv.
BUILT_FILES := $(filter-out tests/%,$(C_FILES)) \
	$(wildcard abi/* p4/descriptors.py p4/include/* p4/programs/* traffic/lookups/*.p4 traffic/scenarios/*)

# Asks apt only if something is missing.
define install
	@test "$$(dpkg-query -W -f '$${db:Status-Status}\n' $(1) 2>/dev/null | grep -cx installed)" \
		-ge $(words $(1)) || { $(SUDO) apt-get update && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(1); }
endef

.PHONY: setup demo test test-quick conformance lint format wheel clean packages test-tools

setup: $(BIN)/hairpin

demo: setup
	$(BIN)/hairpin bench quick -o build/demo/quick $(if $(ROUTES),--routes "$(ROUTES)")
	$(BIN)/hairpin bench offload -o build/demo/offload $(if $(ROUTES),--routes "$(ROUTES)")
	@echo "The reports are in build/demo."

test: lint test-tools
	$(PYTEST)

test-quick: test-tools
	$(PYTEST) $(addprefix tests/,$(QUICK_TESTS))

conformance: setup
	$(BIN)/python tests/conformance.py --all "$(or $(P4C_SRC),$(error give P4C_SRC=DIR))"

lint: test-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	@clang-format-19 --dry-run --Werror $(C_FILES)

format: test-tools
	$(BIN)/ruff format
	@clang-format-19 -i $(C_FILES)

wheel: setup
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

clean:
	rm -rf .venv build dist

packages:
	$(call install,$(PACKAGES) $(BMV2_PACKAGES) $(VM_PACKAGES))

$(BIN)/hairpin: pyproject.toml CMakeLists.txt $(BUILT_FILES) | packages
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[bmv2]'
	@touch $@

$(BIN)/pytest: pyproject.toml | $(BIN)/hairpin
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

# Its pins exclude the protobuf that Hairpin needs, so it has an environment of its own.
$(SHELL_ENV)/installed: | packages
	$(PYTHON) -m venv $(SHELL_ENV)
	$(SHELL_ENV)/bin/pip install --quiet p4runtime-shell==0.0.6
	@touch $@

# The daemon again, under sanitizers, with the C tests and the fuzzers.
test-tools: setup $(BIN)/pytest $(SHELL_ENV)/installed
	$(call install,$(TEST_PACKAGES))
	@cmake --log-level=WARNING -B build/checks -DHAIRPIN_CHECKS=ON -DCMAKE_C_COMPILER=clang-19
	@cmake --build build/checks --parallel $$(nproc) >/dev/null
