PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-unit test-bounds test-live test-neighbours test-docs compiled
.PHONY: test-slow test-install test-stores test-versions test-browser chromium lint lock chart lab lab-tools clean

demo: .venv/demo.installed
	$(BIN)/rescheduler demo

# Two parts side by side, so that no core idles while a live test waits. The one that only computes
# yields to the live tests, which have deadlines.
test: .venv/dev.installed
	$(MAKE) --no-print-directory --jobs=2 --keep-going --output-sync=target test-live test-unit

test-unit: compiled
	nice $(BIN)/pytest --numprocesses=2 --dist=loadfile tests/unit --ignore=tests/unit/test_bounds.py

# It compiles every kernel anew with checks of its indexes, for which CI has no time.
test-bounds: .venv/dev.installed
	$(BIN)/pytest tests/unit/test_bounds.py

# Each worker has a sandbox of its own.
test-live: compiled
	$(BIN)/pytest --numprocesses=3 --dist=loadfile tests/live -m "not slow"

# CI has no time for these.
test-slow: compiled
	$(BIN)/pytest --numprocesses=2 --dist=loadfile tests/live -m slow

# Once, or each worker would compile the kernels. So would each process its source, wherever
# PYTHONDONTWRITEBYTECODE is set.
compiled: .venv/dev.installed
	$(BIN)/python -m compileall -q rescheduler tests/kit
	$(BIN)/python -c "from rescheduler.planner import warm_up; warm_up()"

# Slow: it installs the last commit twice, from a wheel and from git, and runs the demo in each.
test-install: .venv/dev.installed
	$(BIN)/pytest tests/install

# The commands of the tutorial and of the task pages.
test-docs: compiled
	$(BIN)/pytest tests/docs

# The demo, and the tests of steering, surge and fit, on other versions of Kubernetes.
VERSIONS ?= 1.30 1.32 1.35-stand-in
test-versions: compiled
	@failed=; for version in $(VERSIONS); do echo "Kubernetes $$version"; \
		RESCHEDULER_SANDBOX_KUBERNETES=$$version $(BIN)/pytest --numprocesses=2 --dist=loadfile \
			$(patsubst %,tests/live/test_%.py,version demo steering surge fit) \
			|| failed="$$failed $$version"; \
	done; [ -z "$$failed" ] || { echo "Failed on Kubernetes$$failed" >&2; exit 1; }

# The same queries on Prometheus and on VictoriaMetrics. VICTORIA_METRICS=FILE names your own.
VICTORIA_METRICS ?= .venv/victoria-metrics/usr/bin/victoria-metrics
test-stores: .venv/dev.installed $(VICTORIA_METRICS)
	VICTORIA_METRICS="$(abspath $(VICTORIA_METRICS))" $(BIN)/pytest tests/stores

# conda-forge has none. Debian's is only unpacked, since installing it would start a service.
.venv/victoria-metrics/usr/bin/victoria-metrics:
	@mkdir -p .venv/victoria-metrics && cd .venv/victoria-metrics && rm -f ./*.deb && \
	{ apt-get download victoria-metrics || { apt-get update && apt-get download victoria-metrics; }; } \
		&& dpkg --extract ./*.deb . || \
	{ echo "Cannot get Debian's victoria-metrics. Set VICTORIA_METRICS to that program." >&2; exit 1; }

# Beside the real autoscalers and Argo Rollouts. CONTRIBUTING.md says what NEIGHBOURS=FOLDER holds.
test-neighbours: compiled
	$(BIN)/pytest --numprocesses=2 tests/neighbours --neighbours="$(NEIGHBOURS)"

# The report in a real browser. M3=FILE adds ByteDance's cluster, and SHOTS=FOLDER keeps pictures.
test-browser: chromium .venv/browser.installed
	$(BIN)/pytest tests/browser $(if $(M3),--m3="$(M3)") $(if $(SHOTS),--shots="$(SHOTS)")

chromium:
	@command -v "$${CHROMIUM:-chromium}" >/dev/null || { [ -z "$$CHROMIUM" ] && apt-get update && \
		DEBIAN_FRONTEND=noninteractive \
		apt-get install --yes --no-install-recommends chromium fonts-liberation; } || \
	{ echo "Install chromium, or set CHROMIUM to the path of a Chromium or Chrome." >&2; exit 1; }

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The image's exact dependencies. It keeps the versions that still satisfy pyproject.toml, unless
# you pass UPGRADE=--upgrade or UPGRADE="--upgrade-package numba".
lock: .venv/lock.installed
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version=3.11 --no-annotate \
		--custom-compile-command="make lock" --output-file=requirements.lock $(UPGRADE)

# Neither the chart nor k8s/read-only can read outside its own folder, so they share copies.
CHART_FILES := k8s/chart/files
READ_ONLY := $(patsubst k8s/%,%,$(sort $(wildcard k8s/crds/*.yaml))) \
	rbac.yaml policy.yaml state.yaml deployment.yaml service.yaml
CHART_SOURCES := $(READ_ONLY) rbac-moving.yaml webhook.yaml agent/rbac.yaml \
	$(addprefix monitoring/,agent-monitor.yaml service-monitor.yaml rules.yaml dashboard.json)

chart:
	rm -rf "$(CHART_FILES)"
	@set -e; for name in $(CHART_SOURCES); do \
		mkdir -p "$(CHART_FILES)/$$(dirname $$name)"; cp k8s/$$name "$(CHART_FILES)/$$name"; done
	@{ echo "resources:"; printf '  - %s\n' $(READ_ONLY); } > "$(CHART_FILES)/kustomization.yaml"

# Real nodes in network namespaces; see docs/internals/node-lab.md. A program, then its Debian package.
LAB_TOOLS := containerd:containerd runc:runc /usr/lib/cni/bridge:containernetworking-plugins \
	iperf3:iperf3 conntrack:conntrack nft:nftables iptables:iptables tc:iproute2 \
	catatonit:catatonit busybox:busybox-static buildah:buildah debootstrap:debootstrap \
	qemu-x86_64-static:qemu-user-static objdump:binutils pg_ctlcluster:postgresql

lab: lab-tools .venv/lab.installed
	$(BIN)/pytest --capture=no tests/lab

lab-tools:
	@[ "$$(id -u)" = 0 ] || { echo "The node lab needs root. Run: sudo make lab" >&2; exit 1; }
	@missing=$$(for t in $(LAB_TOOLS); do command -v $${t%:*} >/dev/null || echo $${t#*:}; done); \
	[ -z "$$missing" ] || { apt-get update && DEBIAN_FRONTEND=noninteractive \
		apt-get install --yes --no-install-recommends $$missing; } || \
	{ echo "The node lab needs these Debian packages:" $$missing >&2; exit 1; }

clean:
	rm -rf .venv dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	touch $@
