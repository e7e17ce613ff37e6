# make lab            [LAB='counts pause'] [KERNELS=6.1]  tests/lab/NAME.bats, in guests
# make test-hardware  [LAB=...]                           the same, on this machine's own PT

LAB ?= $(patsubst tests/lab/%.bats,%,$(sort $(wildcard tests/lab/*.bats)))
LAB_TARGETS := $(addprefix lab-,$(or $(KERNELS),6.1 6.12))

# A test tagged for one kernel is left out on the other. Unless ALL=1, the newer kernel repeats only
# the main tests.
LAB_TAGS_6.1 := !only:newest
LAB_TAGS_6.12 := $(if $(ALL),!only:oldest,only:newest each-kernel)

# pt-config.bats runs this unit test where there is a /proc/kcore.
LAB_PROGRAMS := $(PROGRAM) workloads $(O)/tests/unit/pt_kernel_test $(O)/tests/lab/tools/kernel_code

$(O)/tests/lab/tools/kernel_code: %: %.o $(SUPPORT_LIBRARY) $(LIBRARY)
	$(call step,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

-include $(O)/tests/lab/tools/kernel_code.d

.PHONY: lab has-pt test-hardware

lab: $(LAB_TARGETS)

lab-%: packages-guest $(LAB_PROGRAMS)
	@LAB_KERNEL=$* LABEL=$* TAGS='$(LAB_TAGS_$*)' $(TEST_ENVIRONMENT) tests/lab/lab session \
		tests/tools/run-tests '$(RESULTS)' $(LAB:%=tests/lab/%.bats)

has-pt:
	@test -d /sys/bus/event_source/devices/intel_pt || \
		{ echo "This machine has no Intel PT; 'make lab' runs these tests in a guest." >&2; exit 1; }

test-hardware: has-pt packages-hardware $(LAB_PROGRAMS)
	@LAB_KERNEL=hardware LABEL=hardware $(RUN_TESTS) $(LAB:%=tests/lab/%.bats)
