# make test-arm64  [KERNELS='6.1 6.12-16k']  cross-builds, and tests in an emulated guest for each
#
# The guests run tests/arm64/*.bats and tests/kernels/recording.bats. Each recorder takes seconds to
# start there, so a guest runs only the tests that are tagged for its size of page; ALL=1 runs all.

ARM64_BUILD := $(O)/arm64
# Debug data changes no instruction, and would only lengthen the build.
ARM64_MAKE = $(MAKE) --no-print-directory ARCH=arm64 O=$(ARM64_BUILD) WORKLOADS=$(ARM64_BUILD)/workloads \
	CC='$(filter %ccache,$(CC)) aarch64-linux-gnu-gcc' CFLAGS='$(filter-out -g%,$(CFLAGS))'
COMMA := ,
ARM64_SUITES ?= $(wildcard tests/arm64/*.bats) tests/kernels/recording.bats
ARM64_TAGS = $(if $(ALL),!only:oldest$(COMMA)!only:amd64,arm64:$(if $(filter %-16k,$*),16k,4k))
ARM64_WORKLOADS := counts.c relay.c server.c storm.c waiter.c wakers.c trigger-ends.cpp \
	trigger-mover.c trigger-names.cpp trigger-shapes.c trigger-tricks.cpp call-trees.cpp \
	$(notdir $(wildcard tests/workloads/arm64/*.c))

.PHONY: test-arm64 arm64-programs guest-programs

test-arm64: $(addprefix test-arm64-,$(or $(KERNELS),6.1 6.12-16k))

test-arm64-%: packages-guest packages-arm64 $(PROGRAM) arm64-programs
	@LAB_ARCH=arm64 LAB_BUILD='$(abspath $(ARM64_BUILD))' LAB_KERNEL=$* LABEL=arm64-$* \
		$(if $(ALL),LAB_PACKAGES=linux-perf) TAGS='$(ARM64_TAGS)' WORKLOADS='$(abspath $(ARM64_BUILD))/workloads' \
		tests/lab/lab session env IPTBPF='$(IPTBPF)' \
		tests/tools/run-tests '$(RESULTS)' $(ARM64_SUITES)

arm64-programs:
	+@$(ARM64_MAKE) guest-programs

# The rest runs in that inner make.

guest-programs: $(PROGRAM) $(ARM64_WORKLOADS:%=$(WORKLOADS)/.%.built)

$(WORKLOADS)/.%.built: tests/workloads/arm64/%
	$(call step,WORKLOAD,$<) $(BUILD_WORKLOAD)
