# make lab            [LAB='counts pause'] [KERNELS=6.1]  tests/lab/NAME.bats, in guests
# make test-hardware  [LAB=...]                           the same, on this machine's own PT

LAB ?= $(patsubst tests/lab/%.bats,%,$(sort $(wildcard tests/lab/*.bats)))
KERNELS ?= 6.1 6.12

# A test tagged for one kernel is left out on the other.
LAB_TAGS_6.1 := !only:newest
LAB_TAGS_6.12 := !only:oldest

.PHONY: lab test-hardware

lab: $(KERNELS:%=lab-%)

lab-%: $(PROGRAM) workloads
	@LAB_KERNEL=$* LABEL=$* TAGS='$(LAB_TAGS_$*)' $(TEST_ENVIRONMENT) tests/lab/lab session \
		tests/tools/run-tests '$(RESULTS)' $(LAB:%=tests/lab/%.bats)

test-hardware: $(PROGRAM) workloads
	@test -d /sys/bus/event_source/devices/intel_pt || \
		{ echo "This machine has no Intel PT; 'make lab' runs these tests in a guest." >&2; exit 1; }
	@LAB_KERNEL=hardware LABEL=hardware $(RUN_TESTS) $(LAB:%=tests/lab/%.bats)
