# make test    as root: installs what is missing, and runs everything
# make check   unit and command-line tests, for every day
# make unit    [UNIT='text record']   tests/unit/NAME_test.c
# make cli     [CLI='triggers ctl']   tests/cli/NAME.bats

WORKLOADS ?= $(O)/workloads
RESULTS ?= $(O)/results
export IPTBPF := $(abspath $(PROGRAM))
export DEBUGINFOD_URLS :=
TEST_ENVIRONMENT := WORKLOADS='$(abspath $(WORKLOADS))'
RUN_TESTS := $(TEST_ENVIRONMENT) tests/tools/run-tests '$(RESULTS)'

.PHONY: test test-programs check unit cli decoder-cli workloads

test:
	@$(RETURN_FILES) tests/tools/run-all $(O)

check:
	@$(MAKE) --no-print-directory -k unit cli

# packages-GROUP names the tools that a group of packaging/packages.txt lacks, and their packages.
packages-%:
	@packaging/require $*

# Unit tests

UNIT ?= $(patsubst tests/unit/%_test.c,%,$(sort $(wildcard tests/unit/*_test.c)))
UNIT_PROGRAMS := $(UNIT:%=$(O)/tests/unit/%_test)
SUPPORT_OBJECTS := $(patsubst %.c,$(O)/%.o,$(sort $(wildcard tests/support/*.c)))
SUPPORT_LIBRARY := $(O)/tests/libsupport.a

$(SUPPORT_LIBRARY): $(SUPPORT_OBJECTS)
	$(call step,AR) rm -f $@ && $(AR) qcs $@ $^

$(O)/tests/unit/%_test: $(O)/tests/unit/%_test.o $(SUPPORT_LIBRARY) $(LIBRARY)
	$(call step,LINK) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

.SECONDARY: $(UNIT_PROGRAMS:=.o)
-include $(UNIT_PROGRAMS:=.d) $(SUPPORT_OBJECTS:.o=.d)

test-programs: all $(UNIT_PROGRAMS) workloads

unit: $(UNIT_PROGRAMS) workloads
	@$(RUN_TESTS) $(UNIT_PROGRAMS)

# Command-line tests

CLI ?= $(patsubst tests/cli/%.bats,%,$(sort $(wildcard tests/cli/*.bats)))

cli: $(PROGRAM) workloads
	@$(RUN_TESTS) $(CLI:%=tests/cli/%.bats)

# Those that run under the sanitizers too.
decoder-cli: $(PROGRAM) workloads
	@$(RUN_TESTS) $(wildcard $(foreach name,decode report input,tests/cli/$(name)*.bats))

# Workloads: the programs that tests trace. Their code must not depend on how iptbpf is built.

WORKLOAD_SOURCES := $(sort $(wildcard $(addprefix tests/workloads/*.,c cpp S)))
WORKLOAD_FLAGS := -D_GNU_SOURCE -I. -O0 -g -fno-omit-frame-pointer -pthread -Wall -Wextra \
	-Wno-unused-parameter $(if $(WERROR),-Werror)

# sys/sdt.h is the same on every architecture, but Debian installs it for one.
WORKLOAD_FLAGS += $(if $(IS_CROSS),-idirafter /usr/include/$(shell uname -m)-linux-gnu)
BUILD_WORKLOAD = CROSS=$(if $(IS_CROSS),$(TRIPLET)-) tests/tools/build-workload $< $(@D) \
	$(WORKLOAD_FLAGS) && touch $@

workloads: $(WORKLOAD_SOURCES:tests/workloads/%=$(WORKLOADS)/.%.built)

$(WORKLOADS)/.%.built: tests/workloads/% $(wildcard tests/workloads/*.h)
	$(call step,WORKLOAD,$<) $(BUILD_WORKLOAD)

include tests/lint.mk
-include $(wildcard tests/*/*.mk)
