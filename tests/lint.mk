# make lint    [FILES='common/log.c loader/pt']  clang-format, clang-tidy, shellcheck, structure
# make format  [FILES=...]                       rewrites files as clang-format wants them

FILES ?= $(wildcard vmlinux.h include bpf common decode loader tests packaging .ci)
LINTED_CODE = $(shell find $(FILES) -name '*.[ch]' -o -name '*.cpp')
LINTED_SCRIPTS = $(shell grep -rlIE '^(\#!.*(sh|bats)$$|\# shellcheck shell=)' $(FILES))
# The lab's module needs a kernel's headers, and workloads misbehave on purpose.
TIDIED = $(filter-out tests/lab/module/% tests/workloads/%,$(filter %.c,$(LINTED_CODE)))

.PHONY: lint lint-format lint-includes lint-structure lint-shell lint-assertions lint-tidy format

lint: lint-format lint-includes lint-structure lint-shell lint-assertions lint-tidy

lint-format:
	$(call step,LINT,clang-format) echo $(LINTED_CODE) | xargs -r clang-format --dry-run --Werror

lint-includes:
	$(call step,LINT,includes) ARCHES='$(ARCHES)' tests/tools/check-includes $(LINTED_CODE)

lint-structure: $(PROGRAM)
	$(call step,LINT,structure) LEFT_OUT='$(LEFT_OUT)' ARCH=$(ARCH) \
		tests/tools/check-structure $(O) include bpf common decode loader

# shellcheck cannot follow bats' load, and so misjudges where variables are set.
lint-shell:
	$(call step,LINT,shellcheck) echo $(filter-out %.bats,$(LINTED_SCRIPTS)) | xargs -r shellcheck -x
	@echo $(filter %.bats,$(LINTED_SCRIPTS)) | xargs -r shellcheck -x -e SC2030,SC2031,SC2154

lint-assertions:
	$(call step,LINT,assertions) echo $(filter %.bats tests/support/%,$(LINTED_SCRIPTS)) | xargs -r tests/tools/check-assertions

lint-tidy:
	@$(if $(TIDIED),$(MAKE) --no-print-directory -k $(TIDIED:%=$(O)/tidy/%.ok))

format:
	@echo $(LINTED_CODE) | xargs -r clang-format -i

# The object file stands for the source and every header that it includes.
TIDY = clang-tidy --quiet $< -- $(1) 2>$@.log || { cat $@.log >&2; exit 1; }; touch $@

# NAME.ARCH.bpf.c is checked with the headers of that architecture, whichever this build is for.
arch_of_file = $(or $(filter $(ARCHES),$(subst ., ,$(notdir $(1)))),$(ARCH))

$(O)/tidy/bpf/%.c.ok: bpf/%.c $(BPF_OBJECTS) $(wildcard bpf/arch/* include/arch/*) .clang-tidy
	$(call step,TIDY,$<) $(call TIDY,$(BPF_CFLAGS) $(call bpf_arch_flags,$(call arch_of_file,$<)))

$(O)/tidy/%.c.ok: %.c $(O)/%.o .clang-tidy
	$(call step,TIDY,$<) $(call TIDY,$(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS))

.PRECIOUS: $(O)/%.o
