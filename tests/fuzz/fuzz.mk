# make fuzz         [FUZZ='elf pt'] [FUZZ_SECONDS=600]  each tests/fuzz/NAME_fuzz.c in turn; -j2 for two
# make fuzz-smoke   a fixed number of runs from a fixed seed, for continuous integration
#
# The corpus and any finding stay in build/fuzz. To replay one, give its whole path to
# build/fuzz/tests/fuzz/NAME_fuzz.

FUZZ ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(sort $(wildcard tests/fuzz/*_fuzz.c)))
FUZZ_SECONDS ?= 600
export FUZZ_BUILD := $(abspath $(O)/fuzz)

.PHONY: fuzz fuzz-smoke fuzz-build fuzz-programs

fuzz: $(FUZZ:%=fuzz-run-%)

fuzz-run-%: fuzz-build
	@tests/fuzz/run $* corpus -max_total_time=$(FUZZ_SECONDS)

fuzz-smoke: fuzz-build
	@$(RUN_TESTS) tests/fuzz/smoke.bats

fuzz-build:
	@$(MAKE) --no-print-directory O='$(O)/fuzz' CC=$(CLANG) CFLAGS='-O1 -g' \
		SANITIZE=fuzzer-no-link,address,undefined fuzz-programs

# The rest runs in that inner make. It builds only the parsers, and so needs no BPF.

FUZZ_PROGRAMS := $(FUZZ:%=$(O)/tests/fuzz/%_fuzz)
FUZZ_OBJECTS := $(patsubst %.c,$(O)/%.o,tests/fuzz/harness.c tests/fuzz/sample_trace.c \
	$(addprefix tests/support/,jit_writer.c model_records.c perf_writer.c scratch_folder.c) \
	$(filter-out $(LEFT_OUT), \
		$(call sources,common decode/archive decode/input decode/model decode/flow)))

fuzz-programs: $(FUZZ_PROGRAMS) $(O)/seeds/.written

$(O)/tests/fuzz/%_fuzz: $(O)/tests/fuzz/%_fuzz.o $(FUZZ_OBJECTS)
	$(call step,LINK) $(CC) $(ALL_CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(O)/tests/fuzz/write_seeds: $(O)/tests/fuzz/write_seeds.o $(FUZZ_OBJECTS)
	$(call step,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

# Small libraries, so that most mutations hit something that is read.
FUZZ_ELF := -O2 -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16 \
	-Wl,--build-id tests/workloads/symbols-library.c

$(O)/seeds/.written: $(O)/tests/fuzz/write_seeds tests/workloads/symbols-library.c tests/fuzz/go-seed.S
	$(call step,SEEDS) mkdir -p $(addprefix $(@D)/,bundle elf jit_dump perf_data perf_map pt recording) && \
	$(CC) $(FUZZ_ELF) -gdwarf-5 -o $(@D)/elf/dwarf5 && \
	$(CC) $(FUZZ_ELF) -gdwarf-4 -m32 -o $(@D)/elf/dwarf4-32 && \
	$(CC) $(FUZZ_ELF) -s -fcf-protection -o $(@D)/elf/stripped && \
	$(CC) $(filter-out %.c,$(FUZZ_ELF)) -s tests/fuzz/go-seed.S -o $(@D)/elf/go && \
	(cd $(@D) && '$(abspath $<)') && touch $@

.SECONDARY: $(FUZZ_PROGRAMS:=.o) $(FUZZ_OBJECTS)
-include $(wildcard $(O)/tests/fuzz/*.d)
